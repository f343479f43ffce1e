/* One device's events with their meaning: each block's bucket, and each event's step and phase. */
#pragma once

#include "report/model/origin.h"
#include "report/model/stale.h"
#include "report/model/totals.h"
#include "report/model/verdict.h"
#include "report/model/xla/labels.h"
#include "report/read/source.h"

/* A part of the run. All zeros is the whole. */
struct window {
    bool by_step, by_time;
    uint32_t first_step, last_step;
    uint64_t from_ns, to_ns;
};

/* Told now and then how far the current reading has come, from 0 to 1. */
struct progress {
    void (*update)(void *context, double fraction);
    void *context;
};

struct model {
    struct source *source;
    size_t device; /* its position in the source's devices */
    const struct origins *origins;
    struct progress progress;

    struct totals totals; /* of the window, where one is set */
    uint32_t peak_step;   /* the step of its peak, or a neighbour where that falls between two */
    uint64_t events;      /* these five are of the whole run */
    uint32_t steps;       /* that were begun; after a gap, at least this many */
    uint32_t backward_passes;
    uint32_t forward_passes;           /* each of one or more calls from outside any module */
    uint64_t evidence;                 /* every SEEN_ bit that an allocation or a mark shows */
    const struct inventory *inventory; /* the one that describes the peak best, or NULL */
    uint8_t roles;                     /* every enum block_role that was observed */
    uint8_t backward_kinds;            /* every enum backward_kind */
    struct stale_models stale;
    bool only_trains; /* each forward pass had a backward pass */
    struct survey *survey;
    struct labels
        labels; /* in place of the survey's verdicts, for a framework that names its work */
};

/* Its first pass is then a prefill, and no warm-up. */
static inline bool model_only_generates(const struct model *model)
{
    return model->evidence & (SEEN_KV_CACHE | SEEN_SERVER) && !model->backward_passes;
}

/* Reads the events once. */
void model_init(struct model *model, struct source *source, size_t device,
                const struct origins *origins, struct progress progress);
void model_deinit(struct model *model);

/* Makes `totals` those of a part of the run. Returns false where that part has no events. */
bool model_narrow(struct model *model, const struct window *window);

/* The shape by which to count a weight's elements. */
static inline const struct shape *model_weight_shape(const struct model *model, uint32_t shape)
{
    bool is_listed = shape < model->labels.weight_shapes.count;
    return &model->source->catalog.shapes
                .items[is_listed ? model->labels.weight_shapes.items[shape] : shape];
}

/* Takes an allocation or a free from model_walk(), and tells only what was observed. */
static inline bool is_saved_for_backward(const struct event *event)
{
    /* A hook may drop what it is given, as checkpointing does. */
    bool is_kept = event->roles & BLOCK_SAVED ||
                   (event->roles & BLOCK_PACKED && event->bucket != BUCKET_TEMPORARY);
    return is_kept && event->bucket != BUCKET_PARAMETER && event->bucket != BUCKET_OPTIMIZER &&
           event->bucket != BUCKET_COMMUNICATION;
}

/* `first_index` is the number of the device's events before these. */
typedef void event_consumer(void *context, const struct event *events, size_t count,
                            uint64_t first_index);

/* Reads all the events again, window or not, with bucket, verdict, step and phase filled in. A
 * free has its block's bucket. Walks are independent, and may run on different threads. */
void model_walk(const struct model *model, event_consumer *consume, void *context);
/* The same, but each batch first goes to `consume_early`, which may run on another thread. */
void model_walk_in_two(const struct model *model, event_consumer *consume_early,
                       event_consumer *consume, void *context);
