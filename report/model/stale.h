/* Models that are done with and still there: an earlier fold's or trial's. Such a model ran, never
 * runs again once a like one has been built, and outlasts that one's first step. */
#pragma once

#include "report/read/source.h"

struct model;

/* A weight, gradient or optimizer state of one, in the events [from, until). */
struct stale_block {
    uint32_t slot, stack;
    uint64_t from, until;
    uint64_t bytes;
    uint32_t model; /* its index */
    bool is_weight;
};

struct stale_model {
    const char *class_name;
    uint64_t parameters;
    bool may_be_needed; /* the run died before its successor ran */
};

/* All zeros is none. */
struct stale_models {
    ARRAY(struct stale_model) models;
    ARRAY(struct stale_block) blocks; /* by slot, then by time */
};

/* Reads the events once more, if the run had several models, or a failure. */
void stale_models_find(struct stale_models *stale, const struct model *model);
void stale_models_deinit(struct stale_models *stale);

/* Whether the block that is in this slot just after this event is a stale model's by then. */
bool is_stale_block(const struct stale_models *stale, uint32_t slot, uint64_t event);
