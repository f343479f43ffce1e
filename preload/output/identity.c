#include "preload/output/identity.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/base/aside.h"
#include "preload/base/compiler.h"
#include "preload/base/hash.h"

#define DEFAULT_NAME "trace.bin"

/* The innermost launcher first: torchrun may run under srun. */
static const struct {
    const char *rank, *world_size;
    bool is_set_for_lone_tasks;
} launchers[] = {
    {"RANK", "WORLD_SIZE", false},       {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", true},
    {"PMI_RANK", "PMI_SIZE", true},      {"SLURM_PROCID", "SLURM_NTASKS", true},
    {"LOCAL_RANK", "WORLD_SIZE", false},
};

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    char *end = NULL;
    long number = text && *text ? strtol(text, &end, 10) : -1;
    return number >= 0 && number <= INT_MAX && !*end ? (int)number : -1;
}

struct rank identity_rank(void)
{
    for (size_t i = 0; i < LENGTH_OF(launchers); i++) {
        struct rank rank = {number_in(launchers[i].rank), number_in(launchers[i].world_size)};
        if (rank.rank >= 0 && (rank.world_size != 1 || !launchers[i].is_set_for_lone_tasks))
            return rank;
    }
    return (struct rank){.rank = -1, .world_size = -1};
}

struct small_file {
    const char *path;
    char *text;
    size_t size, length;
};

static void read_start(void *data)
{
    struct small_file *file = data;
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    ssize_t count = 0;
    while ((count = read(descriptor, file->text + file->length, file->size - 1 - file->length)) > 0)
        file->length += (size_t)count;
    close(descriptor);
}

size_t read_small_file(const char *path, char *text, size_t size)
{
    struct small_file file = {path, text, size, 0};
    aside(read_start, &file);
    text[file.length] = '\0';
    return file.length;
}

struct process {
    long pid, parent, group;
    uint64_t start_ticks;
    bool is_traced;
};

static bool read_process(long pid, struct process *process)
{
    enum {
        STATE = 3,
        PARENT,
        GROUP,
        START_TIME = 22
    };
    char text[1024];
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/stat", pid);
    read_small_file(path, text, sizeof text);
    uint64_t fields[START_TIME + 1] = {0};
    const char *space = strrchr(text, ')');
    for (int field = STATE; space && field <= START_TIME; field++)
        if ((space = strchr(space + 1, ' ')))
            fields[field] = strtoull(space + 1, NULL, 10);
    *process =
        (struct process){pid, (long)fields[PARENT], (long)fields[GROUP], fields[START_TIME], false};
    return space != NULL;
}

static void look_for_tracer(void *data)
{
    struct process *process = data;
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/maps", process->pid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return;
    char line[1024];
    while (!process->is_traced && fgets(line, sizeof line, maps))
        process->is_traced = strstr(line, "/libvramtrace.so") != NULL;
    fclose(maps);
}

/* The job is the oldest traced ancestor within the process group. An interactive shell gives each
 * command a group of its own, so it is no part of the job even if it has the tracer loaded. */
uint64_t identity_job(void)
{
    struct process root;
    struct process parent;
    if (!read_process(getpid(), &root))
        return 0;
    while (read_process(root.parent, &parent) && parent.group == root.group) {
        aside(look_for_tracer, &parent);
        if (!parent.is_traced)
            break;
        root = parent;
    }
    uint64_t job = hash_pair((uint64_t)root.pid, root.start_ticks);
    char boot[64];
    read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    for (const char *letter = boot; *letter; letter++)
        job = hash_pair(job, (uint64_t)*letter);
    return job;
}

static bool append(char *path, size_t size, const char *text)
{
    size_t length = strlen(path);
    return (size_t)snprintf(path + length, size - length, "%s", text) < size - length;
}

bool path_add_tag(char *path, size_t size, const char *tag)
{
    char *name = strrchr(path, '/') + 1;
    char *extension = strrchr(name, '.');
    if (!extension || extension == name)
        extension = name + strlen(name);
    size_t added = strlen(tag) + 1;
    if (strlen(path) + added >= size)
        return false;
    memmove(extension + added, extension, strlen(extension) + 1);
    extension[0] = '.';
    memcpy(extension + 1, tag, added - 1);
    return true;
}

/* Sets `is_distinct` if the pattern itself tells processes apart. */
static bool expand(const char *pattern, struct rank rank, char *path, size_t size,
                   bool *is_distinct)
{
    for (; *pattern; pattern++) {
        char text[HOST_NAME_MAX + 1] = {*pattern};
        char field = *pattern == '%' && pattern[1] && strchr("rph%", pattern[1]) ? *++pattern : 0;
        if (field == 'r' || field == 'p') {
            snprintf(text, sizeof text, "%d",
                     field == 'p' ? getpid() : (rank.rank < 0 ? 0 : rank.rank));
            *is_distinct = true;
        } else if (field == 'h') {
            gethostname(text, sizeof text - 1);
        }
        if (!append(path, size, text))
            return false;
    }
    return true;
}

bool identity_path(struct rank rank, char *path, size_t size)
{
    const char *pattern = getenv("VRAMTRACE_OUTPUT");
    if (!pattern || !*pattern)
        pattern = DEFAULT_NAME;
    path[0] = '\0';
    if (*pattern != '/' && !(getcwd(path, size) && (!path[1] || append(path, size, "/"))))
        return false;
    bool is_distinct = false;
    if (!expand(pattern, rank, path, size, &is_distinct))
        return false;

    struct stat status;
    if (path[strlen(path) - 1] != '/' && !stat(path, &status) && S_ISDIR(status.st_mode) &&
        !append(path, size, "/"))
        return false;
    if (path[strlen(path) - 1] == '/' && !append(path, size, DEFAULT_NAME))
        return false;

    char tag[32];
    snprintf(tag, sizeof tag, "rank%d", rank.rank);
    return is_distinct || rank.rank < 0 || path_add_tag(path, size, tag);
}
