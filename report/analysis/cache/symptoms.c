#include "report/analysis/cache/symptoms.h"

#include "report/read/settings.h"

static uint32_t stream_number(uint32_t stream)
{
    return stream < MOST_STREAMS ? stream : MOST_STREAMS - 1;
}

static void see_stream(struct symptoms *symptoms, const struct event *event)
{
    uint32_t stream = stream_number(event->stream);
    struct stream_use *use = ARRAY_AT(&symptoms->streams, stream);
    if (!use->used || use->last_step != event->step)
        *use = (struct stream_use){.used = true,
                                   .first_step = use->used ? use->first_step : event->step,
                                   .last_step = event->step};
    use->bytes += event->bytes;
    const struct stream_use *busiest = &symptoms->streams.items[symptoms->busiest_stream];
    if (busiest->last_step != event->step || use->bytes > busiest->bytes)
        symptoms->busiest_stream = stream;
}

/* Within one step, larger segments from one stack are just a model's wider layers. */
static void see_segment(struct symptoms *symptoms, const struct event *event)
{
    struct segment_growth *growth = ARRAY_AT(&symptoms->growth, event->stack);
    if (event->flags & (EVENT_EXPANDABLE | EVENT_RESTORED) || event->bytes <= growth->largest ||
        event->bytes == SMALL_SEGMENT)
        return;
    if (growth->largest && (event->step != growth->last_step || !symptoms->device->model.steps)) {
        growth->times++;
        growth->bytes += event->bytes;
    }
    growth->largest = event->bytes;
    growth->last_step = event->step;
}

static void end_loading(struct symptoms *symptoms, const struct event *event,
                        const struct layout *layout)
{
    symptoms->loading_ended = true;
    symptoms->first_step_stack = event->stack;
    struct map_context context = {.catalog = symptoms->device->catalog, .stream = event->stream};
    symptoms->loaded = memory_map_of(layout, MAP_NOW, context);
    for (size_t i = 0; i < symptoms->loaded.blocks.count; i++) {
        const struct map_block *block = &symptoms->loaded.blocks.items[i];
        if ((block->part == PART_EMPTY || block->part == PART_PINNED) &&
            block->bytes > SMALL_SEGMENT)
            ranges_add(&symptoms->unused, (struct range){.start = block->address,
                                                         .end = block->address + block->bytes,
                                                         .tag = (uint32_t)i});
    }
}

void symptoms_see(struct symptoms *symptoms, const struct event *event, const struct layout *layout)
{
    if (event->kind == EVENT_ALLOC) {
        see_stream(symptoms, event);
        if (!symptoms->loading_ended && event->step)
            end_loading(symptoms, event, layout);
        if (symptoms->unused.count && event->bytes > LARGEST_SMALL_BLOCK)
            ranges_remove(&symptoms->unused, event->address, event->address + event->bytes);
    } else if (event->kind == EVENT_SEGMENT_ADD) {
        see_segment(symptoms, event);
    } else if (event->kind == EVENT_SEGMENT_REMOVE) {
        ranges_remove(&symptoms->unused, event->address, event->address + event->bytes);
    } else if (event->kind == EVENT_GAP) {
        symptoms->loading_ended = true;
    }
}

/* A stream that misses a single step may only have had no work in it yet. */
bool stream_is_idle(const struct symptoms *symptoms, uint32_t stream, uint32_t step)
{
    if (!symptoms->device->model.steps || stream_number(stream) >= symptoms->streams.count)
        return true;
    const struct stream_use *use = &symptoms->streams.items[stream_number(stream)];
    return use->last_step < step &&
           (use->first_step == use->last_step || use->last_step + 1 < step);
}

void symptoms_deinit(struct symptoms *symptoms)
{
    ARRAY_FREE(&symptoms->streams);
    ARRAY_FREE(&symptoms->growth);
    ranges_deinit(&symptoms->unused);
    memory_map_deinit(&symptoms->loaded);
}
