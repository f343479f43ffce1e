/* What a run's traces say so far about whether it fits. They may still be growing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "report/base/bucket.h"
#include "report/read/doubt.h"
#include "report/read/folder.h"

/* One process's use of one GPU. */
struct footprint {
    size_t trace; /* its position among the paths */
    int device, rank;
    bool simulated;
    uint64_t total;  /* the GPU's size */
    uint64_t usable; /* less the context, other libraries and other processes */
    uint64_t peak_allocated, peak_reserved;
    uint64_t at_peak[BUCKET_COUNT];
    uint64_t growth; /* the bytes that each recent step has left behind; 0 unless all have */
};

struct observation {
    size_t devices;           /* that some process has allocated on */
    struct footprint fullest; /* by footprint_load() */

    uint32_t steps; /* completed by every device that takes steps; in inference, forward passes */
    bool repeats;   /* on each of those devices, so that further steps should need no more */

    uint64_t failures;   /* of the allocator, but for those that PyTorch itself works around */
    bool ends_refused;   /* no step has been completed since some request was refused */
    uint32_t refused_in; /* the step of the latest refusal */
    double refused_load; /* what that request would have brought the load to; 0 where unknown */
};

/* Leaves out a file that cannot be read yet. */
struct observation observe(const path_list *traces);

/* Adds those of every trace that can be read. */
void observe_doubts(const path_list *traces, doubt_list *doubts);

/* The share of the usable memory that tensors took at the peak. */
double footprint_load(const struct footprint *footprint);
