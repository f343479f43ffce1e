/* The file's header and its devices. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "report/read/trace/reading.h"

static bool recognises(const uint8_t *head, size_t size)
{
    return !memcmp(head, TRACE_MAGIC, size < TRACE_MAGIC_SIZE ? size : TRACE_MAGIC_SIZE);
}

bool trace_read_header(int descriptor, struct trace_header *header, struct error *error)
{
    ssize_t count = pread(descriptor, header, sizeof *header, 0);
    if (count < 0)
        return fail(error, "cannot read: %s", strerror(errno));
    if ((size_t)count >= offsetof(struct trace_header, chunk_size) &&
        header->version > TRACE_VERSION)
        return fail(error,
                    "is a trace of format version %u, newer than this vramtrace reads (%d); "
                    "upgrade vramtrace",
                    header->version, TRACE_VERSION);
    if ((size_t)count < sizeof *header)
        return fail(error, "the trace is cut short within its header");
    if (!recognises((const uint8_t *)header, sizeof *header) || !header->version ||
        header->chunk_size < TRACE_MIN_CHUNK || header->chunk_size > TRACE_MAX_CHUNK)
        return fail(error, "the trace's header is damaged");
    return true;
}

bool trace_is_locked(int descriptor)
{
    if (flock(descriptor, LOCK_SH | LOCK_NB))
        return errno == EWOULDBLOCK;
    flock(descriptor, LOCK_UN);
    return false;
}

static void add_note(struct source *source, const char *note)
{
    *ARRAY_PUSH(&source->run.notes) = catalog_keep(&source->catalog, note);
}

static bool has_layer(unsigned layers, enum trace_layer layer)
{
    return layers >> layer & 1;
}

static void list_devices(struct source *source)
{
    struct trace *trace = source->state;
    unsigned layers = 0;
    for (int index = 0; index < TRACE_MAX_DEVICES; index++) {
        struct trace_device *device = &trace->devices[index];
        if (!trace->streams[TRACE_STREAM_OF_DEVICE(index)].count)
            continue;
        device->info.index = index;
        device->info.name = catalog_keep(&source->catalog, device->info.name);
        device->info.uuid = catalog_keep(&source->catalog, device->info.uuid);
        const struct framework **chosen = &device->info.framework;
        FOR_EACH_FRAMEWORK (framework) {
            if (has_layer(device->layers, framework->tensors)) {
                device->info.allocators |= 1U << (framework - frameworks);
                *chosen = *chosen ?: framework;
            }
        }
        *chosen = *chosen ?: framework_named("cuda");
        layers |= device->layers;
        *ARRAY_PUSH(&source->devices) = device->info;
    }
    FOR_EACH_FRAMEWORK (framework) {
        bool has_tensors = has_layer(layers, framework->tensors);
        if (!framework->uncached_note || !(has_tensors || has_layer(layers, framework->segments)))
            continue;
        trace->uncached = framework;
        if (!has_tensors)
            add_note(source, framework->uncached_note);
    }
}

static void describe_run(struct source *source)
{
    const struct trace_header *header = &((struct trace *)source->state)->header;
    struct run_info *run = &source->run;
    run->pid = MAX(header->pid, 0);
    run->rank = header->rank >= 0 ? header->rank : -1;
    run->world_size = header->world_size > 0 ? header->world_size : -1;
    run->start_unix_ns = header->start_unix_ns;
    run->exit_unix_ns = trace_exit_unix_ns(header);
    run->gave_up = header->state == TRACE_ABANDONED;
    run->complete = header->state == TRACE_EXITED && !run->cut;
    run->has_exit_status = header->state != TRACE_RUNNING && header->exit_status >= 0;
    run->exit_status = run->has_exit_status ? header->exit_status : 0;
}

static bool open_trace(struct source *source, uint64_t size, struct error *error)
{
    (void)size;
    struct trace *trace = source->state = xcalloc(1, sizeof *trace);
    /* Before the header: a process that is gone by now has said there how it ended. */
    bool is_locked = trace_is_locked(source->descriptor);
    if (!trace_read_header(source->descriptor, &trace->header, error))
        return false;
    source->run.running = is_locked && trace->header.state == TRACE_RUNNING;
    chunks_list(source);
    if (!definitions_read(source, error))
        return false;
    list_devices(source);
    describe_run(source);
    chunks_keep_recent(source);
    if (trace->has_site_details)
        site_details_learn(source);
    return true;
}

static void close_trace(struct source *source)
{
    struct trace *trace = source->state;
    for (size_t stream = 0; stream < COUNT_OF(trace->streams); stream++)
        ARRAY_FREE(&trace->streams[stream]);
    for (size_t device = 0; device < COUNT_OF(trace->devices); device++)
        ARRAY_FREE(&trace->devices[device].details.sites);
    if (trace->copy)
        fclose(trace->copy);
    ARRAY_FREE(&trace->texts);
    ARRAY_FREE(&trace->frames);
    ARRAY_FREE(&trace->stacks);
    ARRAY_FREE(&trace->shapes);
    free(trace);
}

const struct source_format trace_format = {
    .recognises = recognises,
    .open = open_trace,
    .close = close_trace,
    .start = reading_start,
    .next = reading_next,
    .progress = reading_progress,
    .stop = reading_stop,
};
