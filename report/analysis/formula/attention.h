/* The attention block of a layer, from its projections to its output. */
#pragma once

#include "report/analysis/formula/network.h"

/* Makes the rotary tables and the masks that all layers share. `hidden` is the embedded input. */
void attention_prepare(struct network *network, struct value hidden);

struct attention_result {
    struct value output;
    struct value probabilities; /* which eager attention returns too; else none */
};

/* Attends from `input` to itself, or to `source` where that is not none. `layer` counts from 0. */
struct attention_result attention_run(struct network *network, size_t layer, struct value input,
                                      struct value source);
