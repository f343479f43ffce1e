/* Plays a variant to the allocator model: loading, a first step that makes the optimizer's state,
 * and steady steps. */
#pragma once

#include "report/analysis/advice/subject.h"
#include "report/analysis/advice/variant.h"
#include "report/analysis/replay/allocator.h"

/* What a step runs under, before any change. */
struct conditions {
    struct settings settings;
    uint64_t outside;   /* of the GPU's bytes, those that are not the allocator's */
    bool has_nccl;      /* its buffers are among those */
    uint64_t elsewhere; /* the most that is allocated outside the step */
    double untidiness;  /* the share by which a whole run needs more room than its one step */
    bool is_rough;      /* part of the step never ran, and its tensors are a guess */
    bool keeps_margin;  /* for the estimate's error */
};

/* Of a variant that has these changes made: as `weigh` in struct subject. */
struct demand rehearse(const struct variant *variant, const struct changes *changes,
                       const struct conditions *conditions, uint64_t gpu_bytes);
