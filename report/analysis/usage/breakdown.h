/* A moment's live blocks, summed by call site, size class, module class and operator. */
#pragma once

#include "report/analysis/usage/usage.h"

struct share {
    uint64_t bytes, blocks;
    uint64_t buckets[BUCKET_COUNT];
    enum bucket main_bucket; /* the largest */
    uint32_t stack;          /* of its largest holding */
    const char *name;        /* where it is not a call site */
};

typedef ARRAY(struct share) share_list; /* the most bytes first */

struct site {
    struct share share;
    struct code_line at;
    /* The library's lines below it that allocate, the most bytes first. */
    ARRAY(struct site) inner;
};

typedef ARRAY(struct site) site_list; /* the most bytes first */

/* The lines that hold a moment's blocks, up to `most` of them. */
site_list sites_at(const struct device_report *device, const struct moment *moment, size_t most);
void sites_free(site_list *sites);

#define SIZE_CLASS_COUNT 7

struct size_class {
    const char *name;
    uint64_t up_to; /* bytes in a block, inclusive */
    struct share share;
};

struct breakdown {
    site_list sites; /* these four are of the peak */
    enum bucket largest;
    const struct site *main_site; /* holds most of that bucket; or NULL */
    struct size_class size_classes[SIZE_CLASS_COUNT];
    /* Activations, weight casts and outputs at `forward`: the end of the forward pass, or in a run
     * without backward the peak. */
    const struct moment *forward;
    share_list by_layer_kind, by_module, by_operator;
};

extern const struct analysis breakdown_analysis;
