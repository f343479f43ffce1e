#include "report/analysis/device/pinned.h"

#include "report/base/size.h"

#define MOST_LINES 10

struct pinned_walk {
    const struct device_report *device;
    struct pinned_memory peak;
    struct intern_table line_ids;
    ARRAY(struct pinned_line) live;
    uint64_t bytes;
    bool is_at_peak;
};

static bool start(void *state, struct device_report *device)
{
    ((struct pinned_walk *)state)->device = device;
    return !device->source->run.is_snapshot;
}

/* Waits for the first free after a peak, so that a row of allocations costs one copy. */
static void keep_peak(struct pinned_walk *walk)
{
    if (!walk->is_at_peak)
        return;
    walk->is_at_peak = false;
    walk->peak.lines.count = walk->peak.requested = 0;
    ARRAY_FOREACH (line, &walk->live) {
        walk->peak.requested += line->requested;
        if (line->bytes)
            *ARRAY_PUSH(&walk->peak.lines) = *line;
    }
}

static void see(struct pinned_walk *walk, const struct event *event, bool in_window)
{
    const struct device_report *device = walk->device;
    struct line_key key = line_key(call_site_of(device->origins, event->stack).line);
    struct pinned_line *line = ARRAY_AT(&walk->live, intern(&walk->line_ids, &key, sizeof key).id);
    uint64_t requested = device->catalog->shapes.items[event->shape].requested ?: event->bytes;
    if (event->kind == EVENT_CUDA_FREE) {
        keep_peak(walk);
        line->requested -= requested;
        line->bytes -= event->bytes;
        line->blocks--;
        walk->bytes -= event->bytes;
        return;
    }
    if (!in_window)
        keep_peak(walk);
    line->stack = line->stack ?: event->stack;
    line->requested += requested;
    line->bytes += event->bytes;
    line->blocks++;
    if (event->bytes >= requested + MIB)
        line->smallest_rounded = MIN(line->smallest_rounded ?: requested, requested);
    walk->bytes += event->bytes;
    if (in_window && walk->bytes > walk->peak.bytes) {
        walk->peak.bytes = walk->bytes;
        walk->is_at_peak = true;
    }
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct pinned_walk *walk = state;
    for (size_t i = 0; i < count; i++)
        if (events[i].memory == MEMORY_PINNED_HOST &&
            (events[i].kind == EVENT_CUDA_ALLOC || events[i].kind == EVENT_CUDA_FREE))
            see(walk, &events[i], totals_hold(&walk->device->model.totals, first_index + i));
}

COMPARATOR(by_bytes, struct pinned_line, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->stack, b->stack))

static void finish(void *state, struct device_report *device)
{
    struct pinned_walk *walk = state;
    struct pinned_memory *peak = &walk->peak;
    keep_peak(walk);
    ARRAY_SORT(&peak->lines, by_bytes);
    peak->lines.count = MIN(peak->lines.count, MOST_LINES);
    ARRAY_FOREACH (line, &peak->lines)
        line->location = location_of(device->source, device->origins, line->stack);
    own(device, peak->lines.items);
    device->pinned = peak->bytes ? peak : NULL;
    ARRAY_FREE(&walk->live);
    intern_deinit(&walk->line_ids);
}

const struct analysis pinned_analysis = {sizeof(struct pinned_walk), start, consume, finish, NULL};
