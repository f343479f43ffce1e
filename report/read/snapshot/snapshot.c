#include "report/read/snapshot/snapshot.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "report/read/snapshot/history.h"

#define ZIP_MAGIC "PK\x03\x04"
/* A checkpoint can be larger than this machine's memory, and shows what it is in its first bytes.
 */
#define PREVIEW_SIZE MIB

struct snapshot {
    ARRAY(struct history) histories; /* one for each of the source's devices */
};

struct reading {
    const struct history *history;
    size_t at;
};

static bool starts_with(const uint8_t *head, size_t size, const char *magic)
{
    return size >= strlen(magic) && !memcmp(head, magic, strlen(magic));
}

static bool recognises(const uint8_t *head, size_t size)
{
    /* Protocols 0 and 1 have no header: they start with the outer dict or list. */
    static const char *const magics[] = {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05", "(dp0\n",
                                         "(lp0\n",   "}q",       "]q",       ZIP_MAGIC};
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (starts_with(head, size, magics[i]))
            return true;
    return false;
}

static void note(struct source *source, const char *text)
{
    ARRAY_FOREACH (known, &source->run.notes)
        if (!strcmp(*known, text))
            return;
    *ARRAY_PUSH(&source->run.notes) = catalog_keep(&source->catalog, text);
}

static void add_device(struct source *source, const struct recording *recording, size_t index)
{
    const struct device_recording *device = &recording->devices.items[index];
    if (!device->history.count && !device->segments.count)
        return;
    struct snapshot *snapshot = source->state;
    struct history history = history_of(recording, device, &source->catalog);
    *ARRAY_PUSH(&snapshot->histories) = history;
    const char *unknown = catalog_keep(&source->catalog, "");
    *ARRAY_PUSH(&source->devices) = (struct device_info){.index = (int)index,
                                                         .framework = framework_named("pytorch"),
                                                         .name = unknown,
                                                         .uuid = unknown};
    if (!device->history.count)
        note(source, "The snapshot has no events, so this is its last moment alone. Call "
                     "torch.cuda.memory._record_memory_history() first to get them.");
    else if (history.starts_late)
        note(source, "The snapshot's events start in mid-run: earlier peaks are not in it.");
    if (history.has_holes)
        note(source, "Some of the snapshot's events are missing, so its figures are estimates.");
}

static bool convert(struct source *source, const struct pickle *pickle, uint64_t size,
                    struct error *error)
{
    struct recording recording;
    bool read = recording_read(&recording, pickle, size, &source->catalog, error);
    for (size_t i = 0; read && i < recording.devices.count; i++)
        add_device(source, &recording, i);
    if (!recording.has_settings)
        note(source, "The snapshot does not give the allocator's settings; defaults are assumed.");
    source->run.start_unix_ns = recording.start_us * 1000;
    recording_deinit(&recording);
    return read;
}

static bool read_start(const struct source *source, uint8_t *data, size_t size, struct error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(source->descriptor, data + done, size - done, (off_t)done);
        if (count <= 0)
            return fail(error, "cannot read: %s", count ? strerror(errno) : "the file shrank");
        done += (size_t)count;
    }
    if (starts_with(data, size, ZIP_MAGIC))
        return fail(error, "is a zip archive (a model checkpoint from torch.save, perhaps), not a "
                           "vramtrace trace or a PyTorch memory snapshot");
    return true;
}

/* Tries the preview, then the whole file. */
static bool load(struct source *source, uint64_t file_size, struct error *error)
{
    for (size_t size = PREVIEW_SIZE;; size = file_size) {
        size = MIN(size, file_size);
        AUTO_FREE uint8_t *data = xrealloc(NULL, size, 1);
        if (!read_start(source, data, size, error))
            return false;
        struct pickle pickle;
        bool loaded =
            pickle_parse(&pickle, data, size, error) && convert(source, &pickle, size, error);
        bool needs_more = pickle.ends_early && size < file_size;
        pickle_deinit(&pickle);
        if (!needs_more)
            return loaded;
    }
}

static bool open_snapshot(struct source *source, uint64_t size, struct error *error)
{
    source->state = xcalloc(1, sizeof(struct snapshot));
    source->run.is_snapshot = source->run.complete = true;
    return load(source, size, error);
}

static void close_snapshot(struct source *source)
{
    struct snapshot *snapshot = source->state;
    ARRAY_FOREACH (history, &snapshot->histories)
        ARRAY_FREE(&history->events);
    ARRAY_FREE(&snapshot->histories);
    free(snapshot);
}

static void *start(struct source *source, size_t device)
{
    const struct snapshot *snapshot = source->state;
    struct reading *reading = xcalloc(1, sizeof *reading);
    reading->history = &snapshot->histories.items[device];
    return reading;
}

static size_t next(void *state, struct event *events, size_t capacity)
{
    struct reading *reading = state;
    size_t left = reading->history->events.count - reading->at;
    size_t count = MIN(left, capacity);
    memcpy(events, reading->history->events.items + reading->at, count * sizeof events[0]);
    reading->at += count;
    return count;
}

static double progress(const void *state)
{
    const struct reading *reading = state;
    return (double)reading->at / (double)reading->history->events.count;
}

const struct source_format snapshot_format = {
    .recognises = recognises,
    .open = open_snapshot,
    .close = close_snapshot,
    .start = start,
    .next = next,
    .progress = progress,
    .stop = free,
};
