/* Picks the model's output from among the last allocations of a forward pass. */
#pragma once

#include "report/model/survey.h"

#define OUTPUT_LOOKBACK 12

/* All zeros is the start. */
struct output_finder {
    struct recent_result {
        uint64_t allocation;
        const struct shape *shape;
        uint64_t bytes;
        bool is_matmul;
    } recent[OUTPUT_LOOKBACK];
    size_t count;         /* results since the pass began */
    size_t compiled_loss; /* how many there were at compiled code's latest scalar */
    bool settled;
    uint64_t token_width; /* of the call's first embedding, or 0 */
};

/* An allocation made in a forward pass, by a loss, or by a matmul outside any module. */
void outputs_see(struct output_finder *finder, struct survey *survey, const struct event *event,
                 uint64_t allocation);

/* No later pass takes this one's result further, so it is the output. */
void outputs_settle(struct output_finder *finder, struct survey *survey);

/* The call is over, and its result may or may not go into another. */
void outputs_suggest(const struct output_finder *finder, struct survey *survey);
/* Whether the call led from tokens to something wider than their embedding. */
bool outputs_are_logits(const struct output_finder *finder);

static inline void outputs_start_pass(struct output_finder *finder)
{
    finder->count = finder->compiled_loss = finder->token_width = 0;
    finder->settled = false;
}

/* Whether `shape` is `output`'s, give or take a cast and the shift by one token. */
bool shape_is_like_output(const struct shape *shape, const struct shape *output);
