/* What one step of a trace shows about the job: its weights, precision, optimizer and batch. */
#pragma once

#include "report/analysis/formula/autograd.h"
#include "report/analysis/formula/job.h"
#include "report/analysis/step/sample.h"

/* Weights of one shape and dtype. */
struct weight_group {
    const struct shape *shape;
    uint64_t count;
};

typedef ARRAY(struct weight_group) weight_groups;

/* Sizes leave out the allocator's rounding. */
struct traits {
    weight_groups weights; /* parameters and buffers */
    weight_groups
        trained; /* the gradients; in a step that was cut short, the weights that would get one */
    uint64_t parameters, parameter_bytes, trained_parameters, trained_bytes;
    const char *count_hidden; /* why `parameters` is not the model's count, or NULL */

    enum dtype dtype;    /* of most weights */
    enum dtype autocast; /* DTYPE_UNKNOWN without it */
    bool trains, sharded;
    bool has_shapes;      /* it has weights, and their shapes and dtypes were recorded */
    bool is_paged;        /* the optimizer keeps its state in managed memory */
    bool optimizer_known; /* by its class, and not only by the size of its state */
    uint64_t state_bytes; /* the whole optimizer bucket */

    /* What the trace does not show is left unstated. The sequence needs the model's width. */
    struct job job;
};

/* `model` may be NULL. */
void traits_init(struct traits *traits, const struct device_report *device,
                 const struct sample *sample, const struct model_config *model);
void traits_deinit(struct traits *traits);

/* A shape of any rank as an extent: leading dimensions beyond the fourth are merged. */
struct extent extent_of(const struct shape *shape);

/* Whether a shape is that of a weight or of its transpose, in any dtype: of this one, and of any.
 */
bool shape_is_like(const struct shape *shape, const struct shape *weight);
bool traits_weight_like(const struct traits *traits, const struct shape *shape);
