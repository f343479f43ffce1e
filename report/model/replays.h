/* A CUDA graph's replay allocates nothing, and does again the passes that its capture showed. */
#pragma once

#include "report/model/survey.h"

struct captured_graph {
    size_t rounds, calls; /* the survey's counts when the capture began, and then when it ended */
    uint16_t signs;       /* of an update: enum round_flag */
    bool is_open, is_fresh, has_forward, has_backward, may_train;
};

void replays_see(struct survey *survey, const struct event *event);
