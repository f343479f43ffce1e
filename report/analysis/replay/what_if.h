/* What other allocator settings would have made of the run, and which of them to recommend. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/analysis/replay/replay.h"

struct prediction {
    char *setting; /* a whole value for PYTORCH_CUDA_ALLOC_CONF */
    struct settings settings;
    bool asked, usual;  /* by --what-if; among those that are always tried */
    const char *caveat; /* why it cannot act as its user may expect, or NULL */
    struct replay_outcome outcome;
    /* The smallest device on which the run gets as far as it did, and past the request that ended
     * it. 0 where that was not searched for. */
    uint64_t smallest_memory;
};

struct what_if {
    const char *why_not;         /* completes "The run cannot be replayed: ...", or NULL */
    const char *why_estimated;   /* completes "These are estimates: ...", or NULL */
    struct replay_outcome check; /* of the model against the recording */
    uint64_t allocations;        /* that there were to check */
    uint64_t outside;            /* the most that lay outside the allocator; 0 where unknown */
    bool has_own_pages;          /* some pool does, which rules out expandable segments */
    struct prediction recorded;
    ARRAY(struct prediction) predictions; /* those asked for come first */
    /* Peak reserved under the other rules for private pools; 0 in a run that has none. */
    uint64_t pool_peaks[POOL_RULE_COUNT];

    const struct prediction *rescue; /* under which the last failed request fits best, or NULL */
    bool none_helps; /* replay fails where the run died, under all the usual settings too */
    const struct prediction *best; /* NULL unless replay shows a gain */
    char *paste;                   /* the line that sets it */
    const char *warning;           /* a sentence to go with it, or NULL */

    struct requests *requests; /* kept for a plan or a server's budget; else NULL */
    enum tie_rule ties;
};

/* `died` says that the last failure ended the run. It may take what `requests` holds, and leave
 * zeros. */
void what_if_init(struct what_if *what_if, const struct device_report *device,
                  struct requests *requests, bool died);
void what_if_deinit(struct what_if *what_if);

/* The kept requests on a device of another size: under their own settings, or with expandable
 * segments too. */
struct replay_outcome what_if_on_device(const struct what_if *what_if, uint64_t device_bytes,
                                        bool expandable);

/* Whether it gets past the request at which the real run died. */
static inline bool prediction_passes(const struct prediction *prediction)
{
    return !prediction->outcome.stopped && prediction->outcome.last_failure_passes;
}
