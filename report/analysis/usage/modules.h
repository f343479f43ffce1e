/* The peak by model and module, for a run that has an inventory. */
#pragma once

#include "report/analysis/core/analysis.h"

struct module_bytes {
    uint64_t bytes, buckets[BUCKET_COUNT];
};

/* A module, or all those of a row of layers that are built alike. */
struct module_row {
    char *path;       /* "policy.model.layers.*.mlp" */
    const char *name; /* its last part */
    const struct listed_module *first;
    uint32_t repeats; /* how many siblings the row's own part of the path stands for */
    uint32_t modules; /* how many the whole path does */
    uint32_t depth;   /* 0 for a root */
    struct module_bytes held;
    bool is_telling; /* among the few that a short table shows */
};

/* A model that has weights on this device, or is on its way there. */
struct model_bytes {
    const struct listed_model *model;
    uint64_t weights; /* on this device, with buffers and without the allocator's rounding */
};

struct module_usage {
    const struct inventory *inventory;
    ARRAY(struct model_bytes) models;
    struct module_bytes *by_module; /* by index, with their descendants' */
    /* Those that hold any: each before its children, and siblings with the most bytes first. */
    ARRAY(struct module_row) rows;
    struct module_bytes outside;
    /* Gradients are matched to weights by size. That takes a guess where only some of one size had
     * theirs: that backward reaches the last first. */
    bool is_estimated;
};

extern const struct analysis modules_analysis;

/* Sets `rows` from `by_module`. */
void module_rows_make(struct module_usage *usage, uint64_t peak);

static inline void module_bytes_add(struct module_bytes *sum, const struct module_bytes *part)
{
    sum->bytes += part->bytes;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        sum->buckets[bucket] += part->buckets[bucket];
}
