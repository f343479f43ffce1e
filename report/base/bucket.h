/* The vocabulary that every stage shares: what memory is for, and when in a step it is taken. */
#pragma once

#include <stdint.h>

enum bucket {
    BUCKET_PARAMETER,
    BUCKET_GRADIENT,
    BUCKET_OPTIMIZER,
    BUCKET_ACTIVATION,
    BUCKET_WEIGHT_CAST,
    BUCKET_INPUT,
    BUCKET_OUTPUT,
    BUCKET_TEMPORARY,
    BUCKET_COMMUNICATION,
    BUCKET_WORKSPACE,
    BUCKET_OTHER,
    BUCKET_COUNT,
};

enum phase {
    PHASE_LOAD, /* before the first step */
    PHASE_FORWARD,
    PHASE_BACKWARD,
    PHASE_OPTIMIZER,
    PHASE_INFERENCE,  /* a forward pass that no backward pass follows */
    PHASE_BETWEEN,    /* in a step and in none of the above: fetching a batch, logging */
    PHASE_COMPILED,   /* forward and backward within one function that XLA compiled */
    PHASE_AUTOTUNING, /* XLA tries kernels out while it compiles */
    PHASE_COUNT,
};

/* From the bottom of a chart up. The long-lived ones come first, where they make flat bands. */
extern const enum bucket bucket_stacking[BUCKET_COUNT];

/* The names that reports, JSON and exports use. */
const char *bucket_name(enum bucket bucket);
const char *phase_name(enum phase phase);

/* Lists all the buckets in `order`, the one with the most bytes first. */
void buckets_by_size(const uint64_t bytes[BUCKET_COUNT], enum bucket order[BUCKET_COUNT]);
