/* What an analysis is given, and where it leaves its result. */
#pragma once

#include "report/analysis/core/finding.h"
#include "report/base/gpus.h"
#include "report/model/model.h"

struct report_request {
    struct user_code user_code;
    const char *const *what_if; /* allocator settings to replay, beside the usual ones */
    size_t what_if_count;
    const struct job *theory; /* --model and its overrides, or NULL */
    const char *why;          /* FILE or FILE:LINE whose buckets to explain, or NULL */
    struct target target;     /* to plan for */
    bool one_device;
    int device;                        /* its index */
    const struct framework *allocator; /* to show where a device has several, or NULL */
    struct window window;
    struct progress progress;
};

struct device_report {
    const struct report_request *request;
    struct source *source;
    const struct catalog *catalog;
    const struct origins *origins;
    const struct device_info *info;
    struct model model;

    /* Each belongs to one analysis, and is NULL where that has nothing to say. */
    struct usage *usage;
    struct breakdown *breakdown;
    struct module_usage *modules;
    struct holder_usage *holders;
    struct xla_usage *xla;
    struct timelines *timelines;
    struct explanation *explanation;
    struct cells *cells;
    struct device_memory *memory;
    struct pinned_memory *pinned;
    struct cache_report *cache;
    struct theory_report *theory;
    const struct need *need; /* of the last failure, where that is in the last step */
    struct serving *serving;
    struct advice_report *advice;
    struct plan *plan;

    ARRAY(void *) owned;            /* see own() */
    ARRAY(struct finding) findings; /* the most bytes first */
    const struct finding *culprit;  /* the one behind the failure that ended the run, or NULL */
    uint64_t need_once_cured;       /* where the culprit only holds memory; else 0 */
};

/* All analyses share one walk over the events. Any function but `finish` may be NULL. */
struct analysis {
    size_t
        state_size; /* it starts as zeros and lasts as long as the report, so may hold the result */
    /* The model is ready. Returns false to sit this device out. */
    bool (*start)(void *state, struct device_report *device);
    event_consumer *consume;
    /* Stores the result in `device`. Those listed earlier have finished. */
    void (*finish)(void *state, struct device_report *device);
    /* Frees what own() was not given of a result. */
    void (*release)(struct device_report *device);
};

/* Has heap memory freed with the report. */
static inline void *own(struct device_report *device, void *memory)
{
    return *ARRAY_PUSH(&device->owned) = memory;
}
