/* The traced step, with what the changes need to know of it. Times are the sample's. */
#pragma once

#include "report/analysis/theory/theory.h"
#include "report/read/inventory.h"

/* A forward pass and its backward: the blocks from `first` to before `end`, and their times. */
struct training_pass {
    size_t first, end;
    uint32_t start, forward_end, backward_end;
};

/* A stretch of a pass that would be checkpointed, or sharded, as one. */
struct unit_run {
    size_t first, last;                    /* blocks born in its forward, both included */
    const struct sample_block *output;     /* or NULL */
    uint32_t forward_start, forward_end;   /* ends are excluded */
    uint32_t backward_start, backward_end; /* 0 where backward frees nothing of it */
    uint32_t last_saved;                   /* the birth of the last block that backward needs */
    uint32_t place;                        /* among the layers of its model, from 0 */
    const struct training_pass *pass;
};

typedef ARRAY(struct unit_run) unit_list;

enum block_mark {
    MARK_OF_BATCH = 1 << 0, /* its size is in proportion to the batch */
    MARK_OF_LOGITS = 1 << 1,
    MARK_FROZEN = 1 << 2,    /* a matrix of weights that gets no gradient */
    MARK_TABLE = 1 << 3,     /* with that: an embedding, or the output layer */
    MARK_HANDED_ON = 1 << 4, /* a unit's result, which is not its own to drop */
    MARK_OF_KV_CACHE = 1 << 5,
    MARK_OF_PAIRS = 1 << 6, /* its size is in proportion to the square of the batch */
};

struct baseline {
    const struct sample *sample;
    const struct traits *traits;
    const struct inventory *inventory; /* or NULL */
    uint64_t batch;                    /* 0 where unknown */
    ARRAY(struct training_pass) passes;
    bool guesses_backward;      /* a failure kept some of it from ever running */
    uint32_t update;            /* when the optimizer runs */
    uint8_t *marks;             /* by block */
    const struct shape *logits; /* NULL where the model has no large vocabulary */

    const char *layer;                       /* the class of the repeated module, or NULL */
    const char *second_layer;                /* the next class of them, or NULL */
    const struct listed_module *first_layer; /* NULL where that is not known */
    uint64_t library; /* the SEEN_ bit of the one whose own switch checkpoints the units, or 0 */
    uint64_t layers;  /* the places that units have */
    bool has_places;  /* else it is not known which units are calls of one layer */
    unit_list units;  /* calls of the layers; without layers, equal parts of each pass */
    unit_list shards; /* the same; without layers, each operator that saves something */
};

void baseline_init(struct baseline *baseline, const struct device_report *device);
void baseline_deinit(struct baseline *baseline);

static inline unsigned marks_of(const struct baseline *baseline, const struct sample_block *block)
{
    return baseline->marks[block - baseline->sample->blocks.items];
}

/* The unit whose forward, or whose backward, is running at a time. NULL between them. */
const struct unit_run *unit_in_forward(const unit_list *units, double time);
const struct unit_run *unit_in_backward(const unit_list *units, double time);

/* Sets the fields from `layer` on, and MARK_HANDED_ON. */
void units_find(struct baseline *baseline, const struct layers *repeated);
