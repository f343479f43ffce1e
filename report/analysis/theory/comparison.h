/* One layer's saved activations as measured, each matched with a tensor of the refined formula. */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/layers.h"

/* Tensors that are alike in all that is shown of them. */
struct compared_tensor {
    const char *operator_name; /* that allocated it */
    const char *saved_by;      /* as the formula has it, or NULL where that has no such tensor */
    enum term term;            /* TERM_COUNT in the same case */
    enum dtype dtype;
    struct extent extent;
    uint64_t count, bytes; /* of them all, as requested */
    bool measured;         /* false: the formula expects it, and the trace does not have it */
};

struct layer_comparison {
    const char *class_name;                /* NULL where the trace shows no layer */
    size_t number, of;                     /* from 1 */
    ARRAY(struct compared_tensor) tensors; /* by term */
    uint64_t terms[TERM_COUNT + 1];        /* measured; the last is what matches nothing */
    uint64_t measured;                     /* their sum */
    uint64_t difference;                   /* between that and the textbook's layer */
    uint64_t unexplained;                  /* on one side only, in the trace or in the formula */
};

/* `layers` are those of the forward pass. */
void comparison_init(struct layer_comparison *comparison, const struct sample *sample,
                     const struct layers *layers, const struct estimate *estimate);
void comparison_deinit(struct layer_comparison *comparison);
