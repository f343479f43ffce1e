/* Memory that one stack held more of each time that it came round. */
#pragma once

#include "report/analysis/findings/context.h"

struct growth {
    uint32_t stack, shape;
    uint64_t bytes;                   /* at the top */
    double per_step, per_visit;       /* bytes; `per_step` is 0 where it grew within one step */
    uint64_t first_event, last_event; /* while it grew */
    uint32_t last_step;
    uint32_t rises;
    uint32_t tensors;  /* that each rise adds */
    bool endless;      /* still growing from step to step when the run ended */
    bool at_failure;   /* still growing when the run ran out of memory */
    bool concatenated; /* one tensor that grows, and not more and more tensors */
    bool inferring;    /* it grew with forward passes that do not train */
    bool grad_on;
    bool estimated; /* its last rise is taken to be like the one before */
    uint8_t bucket; /* enum bucket */
};

typedef ARRAY(struct growth) growth_list;

/* The loop's state when a stack came round. */
struct visit {
    uint64_t event;
    uint32_t number; /* of this stack's visits */
    uint32_t step;
    uint32_t gaps;
};

/* The pace of a series of rises. All zeros is none so far. */
struct pace {
    uint32_t rises;
    struct visit first, last;
    /* Between rises. A gap hides how far the loop went, so what spans one is left out. */
    uint64_t bytes, steps, visits;
    /* The same over whole steps, for a stack that rises several times in each. */
    uint64_t whole_bytes, whole_steps, bytes_in_step;
    bool saw_step_begin;
    uint32_t fewest_visits, most_visits, most_steps;
};

void pace_add_rise(struct pace *pace, struct visit visit, uint64_t bytes);
/* Whether a rise was due by this visit and did not come, as when a bounded history is full. */
bool pace_has_stalled(const struct pace *pace, uint32_t visit_number);
/* Whether the run ended before the loop would have come to its next rise. */
bool pace_lasts_to_the_end(const struct pace *pace, const struct context *context);
/* A growth with what the pace knows of it. */
struct growth pace_growth(const struct pace *pace);
