/* What a job should need on one GPU, worked out without running it. */
#pragma once

#include "report/analysis/formula/autograd.h"
#include "report/analysis/formula/job.h"

/* A tensor that one layer keeps for backward. */
struct saved_tensor {
    const char *made_by, *saved_by; /* operators */
    enum term term;
    enum dtype dtype;
    struct extent extent;
    uint64_t bytes;
};

struct estimate {
    struct job job;            /* with its defaults filled in */
    const char *simulated_gpu; /* where the figures are from a run and not a formula, or NULL */
    uint64_t parameters;
    uint64_t trained; /* parameters that get a gradient, LoRA's adapters among them */

    /* The refined formula gives the buckets at the peak. The textbook adds up each one's own peak.
     * They hold the sizes that tensors ask for, and BUCKET_OTHER the allocator's rounding. */
    uint64_t buckets[BUCKET_COUNT];
    uint64_t total;                   /* their sum: the peak allocated */
    uint64_t largest[BUCKET_COUNT];   /* each bucket's own peak */
    enum phase peak_phase;            /* PHASE_COUNT in the textbook, which has no phases */
    uint64_t phase_peak[PHASE_COUNT]; /* 0 for a phase that the job lacks */
    uint64_t kv_cache;                /* in inference; a part of the activations */
    uint64_t host;                    /* optimizer state in host memory */
    uint64_t context;                 /* an allowance for CUDA's own, outside `total` */
    uint64_t total_with_context;

    /* What layer (layers - 1) / 2, counted from 0, allocates and backward needs, in order. Empty
     * without training, model or batch. */
    ARRAY(struct saved_tensor) saved;
    uint64_t textbook_terms[TERM_COUNT], refined_terms[TERM_COUNT];
    uint64_t textbook_layer, refined_layer; /* the sums of those */

    ARRAY(char *) notes; /* sentences about what the figures leave out */
};

/* `job` need not be complete. After a failure there is nothing to deinit. */
bool estimate_init(struct estimate *estimate, const struct job *job, struct error *error);
void estimate_deinit(struct estimate *estimate);

__attribute__((format(printf, 2, 3))) void estimate_note(struct estimate *estimate,
                                                         const char *format, ...);
/* The notes on where the job departs from the checkpoint. `stated` is the job before its defaults.
 */
void estimate_note_checkpoint(struct estimate *estimate, const struct job *stated);

/* A term's name in JSON, its title in a table, and its share of the textbook's formula. */
struct term_text {
    const char *name, *title, *formula;
};
extern const struct term_text term_texts[TERM_COUNT];

/* Rounds to whole bytes. What is too large to be exact comes out as ESTIMATE_MAX_BYTES. */
#define ESTIMATE_MAX_BYTES (UINT64_C(1) << 53)
uint64_t estimate_bytes(double bytes);
