#include "report/read/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/read/snapshot/snapshot.h"
#include "report/read/trace/trace.h"

static const struct source_format *const formats[] = {&trace_format, &snapshot_format};

/* Events are read more than once, which a pipe does not allow: `<(zcat trace.bin.gz)`. */
static bool spool(struct source *source, struct error *error)
{
    FILE *copy = tmpfile();
    if (!copy)
        return fail(error, "cannot make a temporary copy: %s", strerror(errno));
    char buffer[1 << 16];
    ssize_t count = 0;
    while ((count = read(source->descriptor, buffer, sizeof buffer)) > 0)
        if (fwrite(buffer, 1, (size_t)count, copy) != (size_t)count)
            break;
    bool copied = count == 0 && fflush(copy) == 0 && dup2(fileno(copy), source->descriptor) >= 0;
    if (!copied)
        fail(error, "cannot make a temporary copy: %s", strerror(errno));
    fclose(copy);
    return copied;
}

static bool refuse(const uint8_t *head, size_t size, struct error *error)
{
    static const struct {
        const char *magic, *name;
    } packings[] = {{"\x1f\x8b", "gzip"},
                    {"\x28\xb5\x2f\xfd", "zstd"},
                    {"\xfd\x37zXZ", "xz"},
                    {"BZh", "bzip2"}};
    for (size_t i = 0; i < COUNT_OF(packings); i++) {
        size_t length = strlen(packings[i].magic);
        if (size >= length && !memcmp(head, packings[i].magic, length))
            return fail(error, "is compressed with %s; unpack it first", packings[i].name);
    }
    return fail(error, "is not a vramtrace trace, nor a PyTorch memory snapshot");
}

static bool open_file(struct source *source, struct error *error)
{
    struct stat status;
    source->descriptor = is_standard_input(source->run.path)
                             ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                             : open(source->run.path, O_RDONLY | O_CLOEXEC);
    if (source->descriptor < 0)
        return fail(error, "cannot open: %s", strerror(errno));
    if (isatty(source->descriptor))
        return fail(error, "is a terminal; name a trace, or pipe one in");
    if (lseek(source->descriptor, 0, SEEK_CUR) != 0 && !spool(source, error))
        return false;
    uint8_t head[64];
    ssize_t count = pread(source->descriptor, head, sizeof head, 0);
    if (count < 0 || fstat(source->descriptor, &status))
        return fail(error, "cannot read: %s", strerror(errno));
    if (count == 0)
        return fail(error, "the file is empty");
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->recognises(head, (size_t)count)) {
            source->format = formats[i];
            return source->format->open(source, (uint64_t)status.st_size, error);
        }
    }
    return refuse(head, (size_t)count, error);
}

struct source *source_open(const char *path, struct error *error)
{
    return source_open_recent(path, UINT64_MAX, error);
}

struct source *source_open_recent(const char *path, uint64_t bytes, struct error *error)
{
    struct source *source = xcalloc(1, sizeof *source);
    source->recent_bytes = bytes;
    catalog_init(&source->catalog);
    const char *unknown = catalog_keep(&source->catalog, "");
    source->run = (struct run_info){
        .path = catalog_keep(&source->catalog, path),
        .command = unknown,
        .directory = unknown,
        .host = unknown,
        .python_version = unknown,
        .torch_version = unknown,
        .driver_version = unknown,
        .simulated_gpu = unknown,
        .rank = -1,
        .world_size = -1,
    };
    if (open_file(source, error))
        return source;
    fail(error, "%s: %s", path, error->message);
    source_close(source);
    return NULL;
}

void source_close(struct source *source)
{
    if (!source)
        return;
    if (source->format)
        source->format->close(source);
    if (source->descriptor >= 0)
        close(source->descriptor);
    ARRAY_FREE(&source->run.notes);
    doubts_free(&source->run.doubts);
    ARRAY_FREE(&source->devices);
    ARRAY_FOREACH (inventory, &source->inventories)
        inventory_deinit(inventory);
    ARRAY_FREE(&source->inventories);
    ARRAY_FOREACH (census, &source->censuses)
        recorded_census_deinit(census);
    ARRAY_FREE(&source->censuses);
    catalog_deinit(&source->catalog);
    free(source);
}

void source_show_allocator(struct source *source, const struct framework *allocator)
{
    ARRAY_FOREACH (device, &source->devices)
        if (allocator && has_allocator(device, allocator))
            device->framework = allocator;
}

unsigned long run_torch_version(const struct run_info *run)
{
    char *end = NULL;
    unsigned long major = strtoul(run->torch_version, &end, 10);
    return *end == '.' ? TORCH_VERSION(major, strtoul(end + 1, NULL, 10)) : 0;
}
