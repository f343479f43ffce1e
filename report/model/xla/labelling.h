/* The state of the reading that finds the labels. Private to this folder. */
#pragma once

#include "report/model/xla/labels.h"
#include "report/model/xla/variables.h"

/* What a block was allocated for. */
enum work {
    WORK_OTHER,
    WORK_FORWARD, /* recorded for a backward pass */
    WORK_BACKWARD,
    WORK_UPDATE,
    WORK_INFERENCE,
    WORK_STEP, /* a compiled function that holds both passes */
    WORK_TUNING,
    WORK_COUNT,
};

#define STILL_LIVE UINT32_MAX

/* A request of the round. Its time is its place among them. */
struct work_block {
    uint64_t bytes;
    uint32_t stack, shape;
    uint32_t dies; /* the time of the first request after its free, or STILL_LIVE */
    uint8_t work, phase;
};

/* A forward pass, and all that follows it until the next. */
struct round {
    uint64_t first_request;
    ARRAY(struct work_block) blocks;
    uint64_t bytes[WORK_COUNT];
    struct event opening; /* the first allocation of its pass */
    bool is_over;         /* for the model: more of its work starts another round */
    bool updates, failed;
};

/* What is kept of a round that ran the model. */
struct pass {
    uint64_t request; /* its first */
    bool trains, updates;
};

struct live_request {
    uint64_t request, bytes;
    uint32_t shape;
    uint32_t maker; /* the called function that allocated it, plus one */
    bool is_live;
};

/* Of the blocks that asked for one number of bytes. */
struct size_class {
    uint32_t weights;      /* that are live */
    uint32_t weight_shape; /* one that was seen while a variable was made, or 0 */
    uint32_t left[2];      /* for whoever is counting, who leaves zeros */
};

struct labelling {
    struct labels *labels;
    struct catalog *catalog;
    const struct origins *origins;
    struct variables variables;
    uint64_t allocations, allocated;
    uint32_t *class_of; /* by shape */
    struct size_class *classes;
    struct intern_table sizes;
    uint8_t *latest;                 /* by stack: the last verdict, for a block from a gap */
    ARRAY(struct live_request) live; /* by slot */
    struct round round;
    ARRAY(struct pass) passes;
    struct calls *calls;
};

static inline struct size_class *size_class_of(const struct labelling *labelling, uint32_t shape)
{
    return &labelling->classes[labelling->class_of[shape]];
}

static inline struct label *label_of(const struct labelling *labelling, uint64_t request)
{
    return &labelling->labels->requests.items[request];
}

/* Keeps the count of weights. */
static inline void give_verdict(struct labelling *labelling, const struct live_request *block,
                                enum verdict verdict)
{
    struct label *label = label_of(labelling, block->request);
    size_class_of(labelling, block->shape)->weights +=
        (verdict_bucket(verdict) == BUCKET_PARAMETER) -
        (verdict_bucket(label->verdict) == BUCKET_PARAMETER);
    label->verdict = (uint8_t)verdict;
}

static inline bool round_trains(const struct round *round)
{
    return round->bytes[WORK_BACKWARD] || round->bytes[WORK_STEP] ||
           (round->bytes[WORK_FORWARD] && round->failed);
}

/* Each sets its part of the round's blocks or labels, in this order. */
void round_find_phases(struct round *round, bool is_before_steps);
void round_judge(struct labelling *labelling);
