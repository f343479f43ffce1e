#include "report/analysis/usage/usage.h"

/* A run whose batches creep upwards would otherwise be pictured anew in every step. */
#define FORWARD_GROWTH 64

struct usage_walk {
    struct usage usage;
    const struct totals *totals;
    struct live_set live;
    struct event previous;
};

static bool start(void *state, struct device_report *device)
{
    struct usage_walk *walk = state;
    walk->totals = &device->model.totals;
    return true;
}

static void end_forward(struct usage_walk *walk, uint64_t index)
{
    struct moment *forward = &walk->usage.forward;
    uint64_t most = forward->mark.buckets[BUCKET_ACTIVATION];
    if (!forward->reached ||
        walk->live.totals.buckets[BUCKET_ACTIVATION] > most + most / FORWARD_GROWTH)
        moment_take(forward, &walk->live,
                    live_totals_mark(&walk->live.totals, &walk->previous, index));
}

static void see(struct usage_walk *walk, const struct event *event, uint64_t index)
{
    struct usage *usage = &walk->usage;
    const struct live_totals *now = &walk->live.totals;
    if (index == walk->totals->allocated.event)
        moment_take(&usage->peak, &walk->live, live_totals_mark(now, event, index));
    if (index == walk->totals->last_failure)
        moment_take(&usage->failure, &walk->live, live_totals_mark(now, event, index));
    if (index == walk->totals->reserved.event)
        usage->peak_reserved = live_totals_mark(now, event, index);
    if (event->kind != EVENT_ALLOC)
        return;
    usage->bucket_peaks[event->bucket] =
        MAX(usage->bucket_peaks[event->bucket], now->buckets[event->bucket]);
    struct level_mark *highest = event->step == 1 ? &usage->warm_up : &usage->steady;
    if (event->step && now->ledger.allocated > highest->allocated)
        *highest = live_totals_mark(now, event, index);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct usage_walk *walk = state;
    uint8_t phase = walk->previous.phase;
    for (size_t i = 0; i < count; i++) {
        uint64_t index = first_index + i;
        bool inside = totals_hold(walk->totals, index);
        if (inside && events[i].phase == PHASE_BACKWARD && phase == PHASE_FORWARD) {
            if (i)
                walk->previous = events[i - 1];
            end_forward(walk, index - 1);
        }
        phase = events[i].phase;
        live_set_apply(&walk->live, &events[i]);
        if (inside)
            see(walk, &events[i], index);
    }
    walk->previous = events[count - 1];
}

static void finish(void *state, struct device_report *device)
{
    struct usage_walk *walk = state;
    struct usage *usage = device->usage = &walk->usage;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        usage->bucket_peaks[bucket] =
            MAX(usage->bucket_peaks[bucket], usage->peak.mark.buckets[bucket]);
    usage->peak_is_warm_up = usage->peak.mark.step == 1 &&
                             usage->peak.mark.allocated > usage->steady.allocated &&
                             device->model.backward_passes && !device->source->run.is_snapshot;
    own(device, usage->peak.holdings.items);
    own(device, usage->failure.holdings.items);
    own(device, usage->forward.holdings.items);
    live_set_deinit(&walk->live);
}

const struct analysis usage_analysis = {sizeof(struct usage_walk), start, consume, finish, NULL};
