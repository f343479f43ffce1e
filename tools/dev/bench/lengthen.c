/* lengthen TRACE EVENTS
 *
 * Writes a trace of about EVENTS events to $VRAMTRACE_OUTPUT, by repeating the steady steps of a
 * real one through the tracer's own writer. The result is what a longer run would have recorded. */
#include <stdio.h>

#include "preload/base/hash.h"
#include "preload/output/events.h"
#include "preload/output/file.h"
#include "report/read/source.h"

#define BATCH 4096

struct copier {
    const struct catalog *catalog;
    ARRAY(struct event) events;
    ARRAY(uint32_t) stacks; /* from the catalog's numbers to the new trace's */
    struct event_writer writer;
    uint64_t added_ns;
};

static void read_all(struct copier *copier, struct source *source)
{
    void *reading = source->format->start(source, 0);
    static struct event batch[BATCH];
    for (size_t count; (count = source->format->next(reading, batch, BATCH));)
        for (size_t i = 0; i < count; i++)
            *ARRAY_PUSH(&copier->events) = batch[i];
    source->format->stop(reading);
}

static void copy_definitions(struct copier *copier, const struct source *source)
{
    *ARRAY_PUSH(&copier->stacks) = 0;
    for (uint32_t stack = 1; stack < copier->catalog->stacks.count; stack++) {
        const struct frame *frame = stack_frame(copier->catalog, stack);
        uint32_t number = frame->is_python
                              ? define_python_frame(frame->function, frame->file, frame->line,
                                                    frame->self_class, frame->self_ancestry)
                              : define_native_frame(frame->function, frame->file, 0);
        number = define_stack(copier->stacks.items[stack_caller(copier->catalog, stack)], number);
        *ARRAY_PUSH(&copier->stacks) = number;
    }
    const struct device_info *device = &source->devices.items[0];
    uint32_t name = define_text(device->name);
    uint32_t torch = define_text(source->run.torch_version);
    uint32_t simulated = define_text(source->run.simulated_gpu);
    define_record(TRACE_DEVICE, FIELDS(0, name, 0, device->total_bytes, device->compute_major,
                                       device->compute_minor));
    define_record(TRACE_FACT, FIELDS(TRACE_FACT_TORCH, torch));
    define_record(TRACE_FACT, FIELDS(TRACE_FACT_SIMULATED_GPU, simulated));
}

static void copy_alloc(struct copier *copier, const struct moment *moment,
                       const struct event *event)
{
    const struct shape *shape = &copier->catalog->shapes.items[event->shape];
    struct shape_key key = {.requested = shape->requested,
                            .dims = (const int64_t *)shape->dims,
                            .rank = shape->rank,
                            .dtype = (enum trace_dtype)shape->dtype};
    struct site site = {
        .bytes = event->bytes,
        .stack = copier->stacks.items[event->stack],
        .layer = event->kind == EVENT_ALLOC ? TRACE_LAYER_TORCH_TENSOR : TRACE_LAYER_TORCH_SEGMENT,
        .grad = event->flags & EVENT_GRAD_ON ? TRACE_GRAD_ON : TRACE_GRAD_OFF,
    };
    events_alloc(&copier->writer, moment, event->address, &site, &key, NULL);
}

static void copy_events(struct copier *copier, size_t first, size_t end)
{
    struct event_writer *writer = &copier->writer;
    for (const struct event *event = copier->events.items + first;
         event < copier->events.items + end; event++) {
        struct moment moment = {(event->time_ns + copier->added_ns) / 1000, event->thread,
                                event->flags & EVENT_IN_BACKWARD ? TRACE_IN_BACKWARD : 0};
        if (event->kind == EVENT_ALLOC || event->kind == EVENT_SEGMENT_ADD)
            copy_alloc(copier, &moment, event);
        else if (event->kind == EVENT_FREE || event->kind == EVENT_SEGMENT_REMOVE)
            events_free(writer, &moment, event->kind == EVENT_FREE ? SPACE_TORCH : SPACE_CUDA,
                        event->address, 0);
        else if (event->kind == EVENT_MARK)
            events_mark(writer, &moment, copier->stacks.items[event->stack],
                        define_text(copier->catalog->texts.items[event->text]));
        else if (event->kind == EVENT_DEVICE_MEMORY)
            events_record(writer, &moment, TRACE_DEVICE_MEMORY,
                          FIELDS(event->bytes, event->address));
    }
}

/* The last two marks of one stack at which the same blocks are live, and that have blocks between.
 */
static bool find_period(const struct copier *copier, size_t *first, size_t *end)
{
    struct map seen = {0};
    uint64_t live = 0;
    for (size_t i = 0; i < copier->events.count; i++) {
        const struct event *event = &copier->events.items[i];
        if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE)
            live ^= hash_pair(event->address, event->bytes);
        if (event->kind != EVENT_MARK)
            continue;
        uint64_t key = hash_key(hash_pair(live, event->stack));
        struct map_entry *entry = map_find(&seen, key) ?: map_add(&seen, key, 0);
        if (entry && entry->value)
            *first = entry->value, *end = i;
        if (entry)
            entry->value = (uint32_t)i;
    }
    map_deinit(&seen);
    return *end > *first;
}

static bool lengthen(struct copier *copier, struct source *source, uint64_t wanted)
{
    size_t first = 0;
    size_t end = 0;
    read_all(copier, source);
    if (!find_period(copier, &first, &end) || !file_open() || !definitions_open() ||
        !events_init(&copier->writer, 0))
        return false;
    copy_definitions(copier, source);
    copy_events(copier, 0, end);
    uint64_t count = end;
    for (; count < wanted; count += end - first) {
        copier->added_ns += copier->events.items[end].time_ns - copier->events.items[first].time_ns;
        copy_events(copier, first, end);
    }
    printf("%llu\n", (unsigned long long)count);
    return file_close(TRACE_EXITED, 0);
}

int main(int count, char **arguments)
{
    static struct copier copier;
    struct error error = {"usage: lengthen TRACE EVENTS"};
    struct source *source = count == 3 ? source_open(arguments[1], &error) : NULL;
    if (source) {
        copier.catalog = &source->catalog;
        if (source->devices.count && lengthen(&copier, source, strtoull(arguments[2], NULL, 10)))
            return 0;
        fail(&error, "%s has no steps that repeat exactly", arguments[1]);
    }
    fprintf(stderr, "%s\n", error.message);
    return 2;
}
