#include "report/analysis/findings/findings.h"

#include "report/analysis/findings/detectors.h"

/* A detector may look at what those before it have found. */
static const struct detector *const detectors[] = {
    &leak_detector,   &gc_delay_detector, &no_backward_detector, &optimizer_peak_detector,
    &logits_detector, &upcast_detector,   &ddp_copy_detector,    &checkpoint_load_detector,
};

struct findings_walk {
    struct context context;
    void *states[COUNT_OF(detectors)];
};

static void *start(struct device_report *device)
{
    /* TensorFlow's stacks end at the call of a whole graph, and the advice here is PyTorch's. */
    if (device->info->level == LEVEL_TENSORFLOW)
        return NULL;
    struct findings_walk *walk = xcalloc(1, sizeof *walk);
    context_init(&walk->context, device);
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        if (detectors[i]->start)
            walk->states[i] = detectors[i]->start(&walk->context);
    return walk;
}

static void feed_detectors(void *state, const struct context *context, const struct event *events,
                           size_t count)
{
    struct findings_walk *walk = state;
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        if (walk->states[i])
            detectors[i]->consume(walk->states[i], context, events, count);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct findings_walk *walk = state;
    context_feed(&walk->context, events, count, first_index, feed_detectors, walk);
}

static void finish(void *state, struct device_report *device)
{
    struct findings_walk *walk = state;
    (void)device;
    context_conclude(&walk->context);
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        if (walk->states[i] || !detectors[i]->start)
            detectors[i]->finish(walk->states[i], &walk->context);
    free(walk);
}

const struct analysis findings_analysis = {start, consume, finish, NULL};
