/* A leak: the growths that have one cause. */
#pragma once

#include "report/analysis/findings/growth.h"
#include "report/analysis/usage/holders.h"

/* All zeros is none. */
struct backward_calls {
    uint64_t first_event, last_event;
    uint32_t stack;
};

/* What the whole run shows of causes. */
struct leak_signs {
    struct backward_calls retaining, creating; /* with retain_graph; with create_graph into .grad */
    uint64_t captures, last_capture;           /* of CUDA graphs: how many, and the event */
    bool casts_pile_up;                        /* autocast's copies */
};

struct leak {
    struct growth largest;
    struct growth sum;       /* the largest, with the others' bytes and rates added */
    bool holds_graph;        /* all that forward passes saved for backward, and not just a result */
    ARRAY(uint32_t) members; /* the stacks of its growths */
    bool *has_stack;         /* the same by stack, while it is being judged */
    struct found_holder found;
    uint64_t will_reach; /* where its holder has a bound; else 0 */
    const struct leak_signs *signs;
};

struct found_holder leak_holder(const struct leak *leak, const struct context *context);

bool leak_is_of_autocast(const struct leak *leak);
bool leak_is_of_create_graph(const struct leak *leak);

/* The caller frees both. */
struct leak_cause {
    char *reason; /* a sentence for the summary, or NULL */
    char *cure;
};

struct leak_cause leak_cause_of(const struct leak *leak, const struct context *context,
                                const struct holder *holder);

/* Reads the events once more. */
bool leak_is_gathered_slices(const struct leak *leak, const struct context *context);

/* Whether an endless leak would cost much of the GPU in a long job. */
bool leak_is_fast(const struct leak *leak, const struct context *context);

/* Adds the finding. */
void leak_report(const struct leak *leak, const struct context *context);

/* How many more steps the GPU has room for, or 0 where that is unknown. */
uint64_t leak_steps_left(const struct leak *leak, const struct context *context);
