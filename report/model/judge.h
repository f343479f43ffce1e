/* Gives a block its bucket, from what was observed of it, and else from its
 * stack, its shape and its fate. */
#pragma once

#include "report/model/steps.h"

struct judge {
    const struct survey *survey;
    size_t founder;             /* the next one to come */
    uint8_t *latest;            /* by stack: its latest verdict, plus one */
    const struct shape *output; /* of the latest forward pass, until backward has passed the loss */
    uint32_t weight_cast_stack; /* the operator call whose weight has just been cast */
};

void judge_init(struct judge *judge, const struct survey *survey);
void judge_deinit(struct judge *judge);

/* Takes each allocation in order, after steps_enter(). `cast_of` is for a block with BLOCK_CAST:
 * the verdict on its original. */
enum verdict judge_allocation(struct judge *judge, const struct step_tracker *tracker,
                              const struct event *event, uint64_t allocation, enum verdict cast_of);
