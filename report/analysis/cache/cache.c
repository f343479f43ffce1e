#include "report/analysis/cache/cache.h"
#include "report/read/notebook.h"

enum {
    AT_PEAK,
    AT_STEP_END,
    AT_LAST_FAILURE
};

struct cache_walk {
    struct device_report *device;
    struct cache_report *report;
    struct layout layout;
    struct transcriber transcriber;

    struct occasion places[BOOKMARKS];
    uint64_t peak_reserved, peak_held;

    /* The last step's work seems over, and the frees that follow it still belong to it. */
    bool closing;
    struct occasion latest;
    uint32_t first_late_step; /* earlier ones cannot be the last whole one */
    struct account before_last_step;

    struct failure last_failure;
    struct aftermath aftermath;
};

static bool start(void *state, struct device_report *device)
{
    struct cache_walk *walk = state;
    walk->device = device;
    walk->report = own(device, xcalloc(1, sizeof *walk->report));
    walk->report->symptoms.device = device;
    walk->layout.ignores_segments = !device->info->framework->name;
    if (device->model.steps && device->model.totals.end_event >= device->model.events)
        walk->first_late_step = device->model.steps - 1;
    transcriber_init(&walk->transcriber, &walk->layout, device->catalog, device->info);
    if (!device->info->framework->has_replay)
        walk->transcriber.requests.why_not = "it does not use PyTorch's caching allocator";
    return true;
}

static struct occasion place_of_event(const struct cache_walk *walk, const struct event *event,
                                      uint64_t index)
{
    uint32_t stream =
        event->kind == EVENT_OUT_OF_MEMORY ? event->stream : walk->report->symptoms.busiest_stream;
    return (struct occasion){index, event->time_ns, event->step, stream, event->phase};
}

static void set_bookmark(struct cache_walk *walk, int bookmark, struct occasion place)
{
    layout_bookmark(&walk->layout, bookmark);
    walk->places[bookmark] = place;
}

static struct account account_at(struct cache_walk *walk, int bookmark)
{
    if (!walk->layout.bookmarks[bookmark].clock)
        return (struct account){0};
    const struct occasion *place = &walk->places[bookmark];

    struct map_context context = {
        .catalog = walk->device->catalog,
        .stream = place->stream,
        .large_page = requests_settings(&walk->transcriber.requests)->large_segment};
    return account_of(walk->device, memory_map_of(&walk->layout, bookmark, context), place);
}

static void see_failure(struct cache_walk *walk, const struct event *event, uint64_t index)
{
    struct cache_report *report = walk->report;
    if (report->failure_count && report->failures.count < MOST_FAILURES) {
        walk->last_failure.account = account_at(walk, AT_LAST_FAILURE);
        memory_map_deinit(&walk->last_failure.account.map);
        walk->last_failure.went_on = true;
        *ARRAY_PUSH(&report->failures) = walk->last_failure;
    }
    report->failure_count++;
    walk->last_failure = failure_of(event, &walk->transcriber);
    walk->aftermath =
        (struct aftermath){.ended_cell = event->kind == EVENT_OUT_OF_MEMORY
                                             ? running_cell(walk->device->catalog, event->stack)
                                             : NULL};
    set_bookmark(walk, AT_LAST_FAILURE, place_of_event(walk, event, index));
}

/* A step ends once its own temporaries have gone. What goes next is the program's teardown. */
static bool belongs_to_step(const struct cache_walk *walk, const struct event *event)
{
    if (event->kind == EVENT_FREE)
        return layout_block(&walk->layout, event)->step == event->step &&
               event->bucket == BUCKET_TEMPORARY;
    return event->kind != EVENT_ALLOC && event->kind != EVENT_SEGMENT_ADD &&
           event->kind != EVENT_SEGMENT_REMOVE;
}

static void close_step(struct cache_walk *walk)
{
    set_bookmark(walk, AT_STEP_END, walk->latest);
    walk->closing = false;
}

static void see_allocation(struct cache_walk *walk, const struct event *event, uint64_t index)
{
    uint64_t reserved = walk->transcriber.ledger.reserved, held = walk->layout.held;
    if (reserved > walk->peak_reserved ||
        (reserved == walk->peak_reserved && held > walk->peak_held)) {
        walk->peak_reserved = reserved;
        walk->peak_held = held;
        set_bookmark(walk, AT_PEAK, place_of_event(walk, event, index));
    }
    if (walk->report->failure_count) {
        if (!walk->aftermath.allocations++ && walk->aftermath.ended_cell &&
            walk->aftermath.ended_cell == running_cell(walk->device->catalog, event->stack))
            walk->aftermath.ended_cell = NULL;
        walk->aftermath.worked |= event->step != walk->places[AT_LAST_FAILURE].step ||
                                  event->flags & EVENT_IN_BACKWARD ||
                                  event->bytes >= walk->last_failure.bytes;
    }
    if (event->step < walk->first_late_step)
        return;
    walk->closing = event->phase != PHASE_BETWEEN || !event->step;
    if (!walk->device->model.totals.failures)
        return;
    if (event->step == walk->device->model.steps && !walk->before_last_step.reached &&
        walk->places[AT_STEP_END].step + 1 == event->step && event->step > 1)
        walk->before_last_step = account_at(walk, AT_STEP_END);
}

static void see(struct cache_walk *walk, const struct event *event, uint64_t index)
{
    bool inside = totals_hold(&walk->device->model.totals, index);
    if (walk->closing && !(inside && belongs_to_step(walk, event)))
        close_step(walk);
    transcriber_before(&walk->transcriber, event);
    symptoms_see(&walk->report->symptoms, event, &walk->layout);
    transcriber_after(&walk->transcriber, event, layout_apply(&walk->layout, event));
    if (!inside)
        return;
    if (event->kind == EVENT_ALLOC)
        see_allocation(walk, event, index);
    else if (is_failure(event))
        see_failure(walk, event, index);
    else if (event->kind != EVENT_FREE && !walk->device->model.steps)
        walk->closing |= empties_cache(walk->device->catalog, event);
    if (walk->closing)
        walk->latest = place_of_event(walk, event, index);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct cache_walk *walk = state;
    for (size_t i = 0; i < count; i++) {
        layout_expect(&walk->layout, &events[i], events + count);
        see(walk, &events[i], first_index + i);
    }
}

static void finish_failures(struct cache_walk *walk)
{
    struct cache_report *report = walk->report;
    if (!report->failure_count)
        return;
    struct failure *last = ARRAY_PUSH(&report->failures);
    *last = walk->last_failure;
    last->account = account_at(walk, AT_LAST_FAILURE);
    last->went_on = walk->aftermath.allocations > 0;
    last->need = last->in_library ? NULL : walk->device->need;
    const struct model *model = &walk->device->model;
    last->fatal = model->totals.end_event >= model->events &&
                  failure_ended_run(&walk->device->source->run, walk->aftermath);
    ARRAY_FOREACH (failure, &report->failures)
        failure_judge(failure, walk->device);
    if (last->fatal)
        report->fatal = last;
    report->failure_advice = own(walk->device, failure_advice(last, walk->device));
}

/* A setting that only puts the failure off to later in the step is no cure. */
static void weigh_setting(struct cache_report *report)
{
    struct what_if *what_if = &report->what_if;
    const struct failure *failure = report->fatal;
    if (!failure || !what_if->best)
        return;
    what_if->none_helps =
        failure->lacking || failure->rest_of_step > what_if->best->outcome.room_after;
    if (!what_if->none_helps && !failure_lacks_layers(failure))
        return;
    what_if->best = NULL;
    free(what_if->paste);
    what_if->warning = what_if->paste = NULL;
}

static void finish(void *state, struct device_report *device)
{
    struct cache_walk *walk = state;
    struct cache_report *report = device->cache = walk->report;
    if (walk->closing)
        close_step(walk);
    request_log_finish(&walk->transcriber.requests.log);
    finish_failures(walk);
    if (device->info->framework->name) {
        report->at_peak = account_at(walk, AT_PEAK);
        if (report->fatal) {
            report->at_step_end = walk->before_last_step;
            walk->before_last_step = (struct account){0};
        } else {
            report->at_step_end = account_at(walk, AT_STEP_END);
        }
    }
    account_deinit(&walk->before_last_step);
    layout_deinit(&walk->layout);
    report->flushes = walk->transcriber.flushes;
    what_if_init(&report->what_if, device, &walk->transcriber.requests, report->fatal);
    weigh_setting(report);
    report->worst = report->fatal ? &report->fatal->account : &report->at_peak;
    gaps_find(device);
    transcriber_deinit(&walk->transcriber);
}

static void release(struct device_report *device)
{
    struct cache_report *report = device->cache;
    account_deinit(&report->at_peak);
    account_deinit(&report->at_step_end);
    ARRAY_FOREACH (failure, &report->failures)
        account_deinit(&failure->account);
    ARRAY_FREE(&report->failures);
    what_if_deinit(&report->what_if);
    symptoms_deinit(&report->symptoms);
}

const struct analysis cache_analysis = {sizeof(struct cache_walk), start, consume, finish, release};
