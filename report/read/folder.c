#include "report/read/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/read/latest_job.h"
#include "report/read/snapshot/snapshot.h"
#include "report/read/trace/trace.h"

static bool starts_as(const struct source_format *format, const char *path)
{
    struct stat status;
    if (is_standard_input(path) || stat(path, &status) || !S_ISREG(status.st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    uint8_t head[64];
    ssize_t count = read(descriptor, head, sizeof head);
    close(descriptor);
    return count > 0 && format->recognises(head, (size_t)count);
}

bool is_recording(const char *path)
{
    return starts_as(&trace_format, path) || starts_as(&snapshot_format, path);
}

static bool matches(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, 0) == 0;
}

/* A file with a trace's usual name counts whatever it holds, so that its damage gets reported. */
static bool is_trace(const char *path, const char *name)
{
    return !matches(name, "*.old") && !matches(name, "*.old.[0-9]*") &&
           (matches(name, "trace*.bin") || starts_as(&trace_format, path));
}

/* A checkpoint can be a pickle too, so the name has a say. */
static bool is_snapshot(const char *path, const char *name)
{
    return (matches(name, "*.pickle") || matches(name, "*.pkl")) &&
           starts_as(&snapshot_format, path);
}

bool paths_add_folder(path_list *paths, const char *folder, struct error *error)
{
    static bool (*const kinds[])(const char *path, const char *name) = {is_trace, is_snapshot};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0)
        return fail(error, "%s: cannot list: %s", folder, strerror(errno));
    size_t before = paths->count;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (size_t kind = 0; kind < COUNT_OF(kinds) && paths->count == before; kind++) {
        for (int i = 0; i < count; i++) {
            const char *name = entries[i]->d_name;
            AUTO_FREE char *path = xasprintf("%s%s%s", folder, slash, name);
            if (name[0] != '.' && kinds[kind](path, name))
                *ARRAY_PUSH(paths) = xstrdup(path);
        }
    }
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return paths->count > before || fail(error, "%s: the folder holds no trace", folder);
}

COMPARATOR(by_name, char *, strverscmp(*a, *b))

/* Also drops those that `files` has seen before. */
static void drop_repeats(path_list *paths, struct intern_table *files)
{
    size_t kept = 0;
    ARRAY_FOREACH (path, paths) {
        AUTO_FREE char *resolved = realpath(*path, NULL);
        const char *name = resolved ?: *path;
        if (intern(files, name, strlen(name)).is_new)
            paths->items[kept++] = *path;
        else
            free(*path);
    }
    paths->count = kept;
    ARRAY_SORT(paths, by_name);
}

static bool add_latest_job(struct job_files *files, const char *folder, struct error *error)
{
    path_list found = {0};
    if (!paths_add_folder(&found, folder, error))
        return false;
    AUTO_FREE bool *is_latest = find_latest_job(found.items, found.count);
    for (size_t i = 0; i < found.count; i++) {
        path_list *list = is_latest[i] ? &files->paths : &files->leftovers;
        *ARRAY_PUSH(list) = found.items[i];
    }
    ARRAY_FREE(&found);
    return true;
}

bool job_files_find(struct job_files *files, const char *const *arguments, size_t count,
                    struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        const char *path = arguments[i];
        struct stat status;
        if (is_standard_input(path) || stat(path, &status) || !S_ISDIR(status.st_mode))
            *ARRAY_PUSH(&files->paths) = xstrdup(path);
        else if (!add_latest_job(files, path, error))
            return false;
    }
    struct intern_table seen = {0};
    drop_repeats(&files->paths, &seen);
    drop_repeats(&files->leftovers, &seen);
    intern_deinit(&seen);
    return true;
}

void job_files_free(struct job_files *files)
{
    paths_free(&files->paths);
    paths_free(&files->leftovers);
}

void paths_free(path_list *paths)
{
    ARRAY_FOREACH (path, paths)
        free(*path);
    ARRAY_FREE(paths);
}

/* The tracer's lock need not show on another host, and a process id means nothing outside its
 * container, so each covers for the other. */
enum writer writer_of(const struct source *source)
{
    if (source->run.running)
        return WRITER_RUNNING;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    bool here = source->run.pid > 0 && !strcmp(host, source->run.host);
    return here && kill(source->run.pid, 0) && errno == ESRCH ? WRITER_GONE : WRITER_UNKNOWN;
}
