/* The survey's working state, and the half of it that follows the forward and backward passes. */
#pragma once

#include "report/model/outputs.h"
#include "report/model/replays.h"

struct surveyed_block {
    uint64_t allocation, address, bytes;
    uint32_t stack, shape;
    uint32_t pass, round, boundary, node; /* the counters at its birth */
    uint32_t founder;                     /* plus one */
    uint8_t place;
    bool live, restored, from_gap;
    bool may_be_gradient, is_weight;
    bool follows_call; /* computed after one, in the same round */
    bool is_returned;  /* by autograd.grad(), so that its free clears no .grad */
};

struct surveyor {
    ARRAY(struct surveyed_block) blocks;     /* by slot */
    ARRAY(struct surveyed_block) just_freed; /* since the last allocation */
    uint32_t boundary;                       /* passes that began or ended */
    uint32_t node;                           /* allocations by autograd nodes */
    bool in_backward, backward_left, past_gap;

    bool loaded; /* by torch.load, since the last backward pass */

    bool in_pass, pass_in_round;
    uint32_t pass_entry, pass_live, pass_matmuls;
    uint64_t round_matmuls; /* in earlier passes since the last backward pass */
    uint32_t live_weights;  /* of rank 2 or more */
    struct event pass_opening;
    bool left_opener;    /* the call has gone on to another module */
    uint64_t after_call; /* the first allocation that follows the latest call */
    ARRAY(struct captured_graph) graphs;
    struct output_finder outputs;

    uint32_t live_gradients;
    uint64_t gradient_bytes, gradient_bytes_left;
    uint32_t last_slot, frees_since;
};

static inline uint16_t *this_round(struct survey *survey)
{
    return &survey->rounds.items[survey->rounds.count - 1];
}

/* Moves on to an allocation, and returns what its note says of the passes. */
uint8_t passes_advance(struct survey *survey, const struct event *event, enum place place);
/* Any event but an allocation or a free. */
void passes_see_event(struct survey *survey, const struct event *event);
/* Called for whatever the program does once a backward pass has returned. */
void passes_leave_backward(struct survey *survey);
/* Work that allocates nothing: in backward, outside any pass, and a replayed forward pass. */
uint8_t passes_enter_backward(struct survey *survey);
void passes_step_outside(struct survey *survey);
uint8_t passes_replay_forward(struct survey *survey, callee graph, bool may_train);
/* The pass under way will never finish. */
void passes_interrupt(struct survey *survey, bool in_backward);
/* Does nothing for a block that a pass made. */
void passes_add_founder(struct survey *survey, struct surveyed_block *block);
