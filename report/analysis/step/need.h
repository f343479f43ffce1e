/* What a job that ran out of memory would have needed to get through a steady step. */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/traits.h"

struct need {
    uint64_t bytes;                 /* the peak allocated */
    uint64_t buckets[BUCKET_COUNT]; /* at that peak */
    bool lacks_layers; /* it is a lower bound, as no pass has yet been through the model */
    bool is_lower_bound;
    char *basis; /* a sentence on what it rests on */
};

struct failed_step {
    const struct device_report *device;
    struct sample *failed;           /* up to the request, which is its last block */
    const struct traits *traits;     /* of `failed` */
    const struct sample *before;     /* the step before, where that is whole; else NULL */
    const struct estimate *estimate; /* where the formula describes the job; else NULL */
};

/* Returns the whole step as it would have run, which the caller then owns, as it does `basis`. */
struct sample need_project(struct need *need, const struct failed_step *step);
