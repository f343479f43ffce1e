/* The changes with which a job fits on a GPU. */
#pragma once

#include "report/analysis/advice/remedy.h"
#include "report/base/gpus.h"
#include "report/base/memory.h"

struct plan {
    struct target target;
    const char *why_not; /* completes "No plan: ...", and leaves the rest zeros; or NULL */
    bool fits;
    /* Where nothing fits: the least memory that would do, which the rest is then for, and the
     * smallest known GPU that has it, or NULL. */
    uint64_t smallest_memory;
    const struct gpu_profile *smallest_gpu;

    uint64_t peak_before;
    struct demand demand;
    /* The cheapest first. Each one's peak is with those before it. */
    ARRAY(struct remedy) remedies;
    bool is_exact;      /* it rests on a replay of the run itself */
    bool is_partial;    /* it rests on a lower bound of the job's need */
    const char *caveat; /* a sentence, or NULL */
};

void plan_init(struct plan *plan, const struct subject *subject, struct target target);
void plan_deinit(struct plan *plan);
