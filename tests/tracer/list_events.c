/* list-events [--count] TRACE: what the reader gives, as JSON, before any analysis has seen it. */
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "report/read/source.h"

static const char *const kinds[] = {
    [EVENT_ALLOC] = "alloc",
    [EVENT_FREE] = "free",
    [EVENT_FREE_COMPLETED] = "completed",
    [EVENT_OUT_OF_MEMORY] = "out_of_memory",
    [EVENT_SEGMENT_ADD] = "segment_add",
    [EVENT_SEGMENT_REMOVE] = "segment_remove",
    [EVENT_SEGMENT_REFUSED] = "segment_refused",
    [EVENT_TOTALS] = "totals",
    [EVENT_SETTINGS] = "settings",
    [EVENT_CUDA_ALLOC] = "cuda_alloc",
    [EVENT_CUDA_FREE] = "cuda_free",
    [EVENT_CUDA_REFUSED] = "cuda_refused",
    [EVENT_CONTEXT_CREATE] = "context_create",
    [EVENT_CONTEXT_DESTROY] = "context_destroy",
    [EVENT_DEVICE_MEMORY] = "device_memory",
    [EVENT_MARK] = "mark",
    [EVENT_GAP] = "gap",
    [EVENT_ROLE] = "role",
    [EVENT_CAST] = "cast",
    [EVENT_GRAPH] = "graph",
};

static const struct {
    enum event_flag bit;
    const char *name;
} flags[] = {{EVENT_IN_BACKWARD, "backward"}, {EVENT_GRAD_ON, "grad_on"},
             {EVENT_GRAD_OFF, "grad_off"},    {EVENT_DEFERRED, "deferred"},
             {EVENT_COLLECTOR, "collector"},  {EVENT_EXPANDABLE, "expandable"},
             {EVENT_RESTORED, "restored"}};

static json_t *list_stacks(const struct catalog *catalog)
{
    json_t *stacks = json_pack("[n]");
    for (uint32_t stack = 1; stack < catalog->stacks.count; stack++) {
        const struct frame *frame = stack_frame(catalog, stack);
        json_array_append_new(
            stacks, json_pack("{si ss ss si ss ss sb}", "caller", stack_caller(catalog, stack),
                              "function", frame->function, "file", frame->file, "line", frame->line,
                              "self_class", frame->self_class, "ancestry", frame->self_ancestry,
                              "python", frame->is_python));
    }
    return stacks;
}

static json_t *describe(const struct catalog *catalog, const struct event *event, int device)
{
    bool has_text = event->kind == EVENT_MARK || event->kind == EVENT_SETTINGS;
    const struct shape *shape = &catalog->shapes.items[has_text ? 0 : event->shape];
    json_t *dims = shape->rank < 0 ? json_null() : json_array();
    for (int i = 0; i < shape->rank; i++)
        json_array_append_new(dims, json_integer((json_int_t)shape->dims[i]));
    json_t *names = json_array();
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (event->flags & flags[i].bit)
            json_array_append_new(names, json_string(flags[i].name));
    return json_pack("{ss si sI sI sI si si si si so so ss sI ss si si}", "kind",
                     kinds[event->kind], "device", device, "address", event->address, "bytes",
                     event->bytes, "time_ns", event->time_ns, "stack", event->stack, "stream",
                     event->stream, "thread", event->thread, "pool", event->pool, "flags", names,
                     "dims", dims, "dtype", dtype_name(shape->dtype), "requested", shape->requested,
                     "text", catalog->texts.items[has_text ? event->text : 0], "roles",
                     event->roles, "backward", event->backward);
}

int main(int count, char **arguments)
{
    bool only_counts = count == 3 && !strcmp(arguments[1], "--count");
    struct error error;
    struct source *source = source_open(arguments[count - 1], &error);
    if (!source) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    json_t *events = json_array();
    json_int_t block_events = 0;
    for (size_t device = 0; device < source->devices.count; device++) {
        void *reading = source->format->start(source, device);
        struct event batch[64];
        for (size_t size; (size = source->format->next(reading, batch, COUNT_OF(batch)));) {
            for (const struct event *event = batch; event < batch + size; event++) {
                block_events += event->kind == EVENT_ALLOC || event->kind == EVENT_FREE;
                if (!only_counts)
                    json_array_append_new(events, describe(&source->catalog, event,
                                                           source->devices.items[device].index));
            }
        }
        source->format->stop(reading);
    }
    json_t *result = json_pack("{so so sI sb sb}", "events", events, "stacks",
                               list_stacks(&source->catalog), "block_events", block_events,
                               "complete", source->run.complete, "cut", source->run.cut);
    json_dumpf(result, stdout, 0);
    json_decref(result);
    source_close(source);
    return 0;
}
