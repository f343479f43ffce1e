/* Cuts a round into phases. In a graph the three kinds of work overlap: a gradient's factor that
 * needs only forward values is made early, and a weight is updated once its own gradient is there.
 * So the cuts are put where the fewest bytes fall into a phase that is not their own. */
#include <string.h>

#include "report/model/xla/labelling.h"

/* One function may train two models in turn. A second forward phase must be worth this part of the
 * round's forward work. */
#define PARTS_WORTH_A_PASS 8

static const struct {
    enum work work;
    enum phase phase;
} stages[] = {
    {WORK_FORWARD, PHASE_FORWARD},
    {WORK_BACKWARD, PHASE_BACKWARD},
    {WORK_UPDATE, PHASE_OPTIMIZER},
};

#define STAGES COUNT_OF(stages)

static bool is_training_work(enum work work)
{
    return work == WORK_FORWARD || work == WORK_BACKWARD || work == WORK_UPDATE;
}

/* Viterbi's algorithm. An update has far more bytes than its share of the time, and must not cut a
 * backward pass short, so it weighs one. */
static void cut_training(struct round *round)
{
    size_t count = round->blocks.count;
    AUTO_FREE uint8_t *before = xcalloc(count, STAGES);
    uint64_t restart = round->bytes[WORK_FORWARD] / PARTS_WORTH_A_PASS + count;
    uint64_t costs[STAGES] = {0};
    for (size_t time = 0; time < count; time++) {
        const struct work_block *block = &round->blocks.items[time];
        uint64_t weight = block->work == WORK_UPDATE ? 1 : block->bytes, next[STAGES];
        for (size_t to = 0; to < STAGES; to++) {
            next[to] = UINT64_MAX;
            for (size_t from = STAGES; from-- > 0;) {
                uint64_t cost = costs[from] + (from > to ? restart : 0);
                if (cost < next[to] || (cost == next[to] && from <= to)) {
                    next[to] = cost;
                    before[time * STAGES + to] = (uint8_t)from;
                }
            }
            if (is_training_work(block->work) && block->work != stages[to].work)
                next[to] += weight;
        }
        memcpy(costs, next, sizeof costs);
    }
    size_t stage = 0;
    for (size_t other = 1; other < STAGES; other++)
        stage = costs[other] < costs[stage] ? other : stage;
    for (size_t time = count; time-- > 0; stage = before[time * STAGES + stage])
        round->blocks.items[time].phase = (uint8_t)stages[stage].phase;
}

static bool is_model_work(const struct work_block *block)
{
    return block->work != WORK_OTHER && block->work != WORK_TUNING;
}

void round_find_phases(struct round *round, bool is_before_steps)
{
    struct work_block *blocks = round->blocks.items;
    size_t first = 0, end = round->blocks.count;
    while (first < end && !is_model_work(&blocks[first]))
        first++;
    while (end > first && !is_model_work(&blocks[end - 1]))
        end--;
    bool trains = round_trains(round), is_compiled = round->bytes[WORK_STEP];
    if (trains && !is_compiled)
        cut_training(round);
    bool runs_model = trains || round->bytes[WORK_FORWARD] || round->bytes[WORK_INFERENCE];
    for (size_t time = 0; time < round->blocks.count; time++) {
        struct work_block *block = &blocks[time];
        if (block->work == WORK_TUNING)
            block->phase = PHASE_AUTOTUNING;
        else if (is_before_steps && (time < first || !runs_model))
            block->phase = PHASE_LOAD;
        else if (time < first || time >= end)
            block->phase = PHASE_BETWEEN;
        else if (block->work == WORK_UPDATE && (is_compiled || !trains))
            block->phase = PHASE_OPTIMIZER;
        else if (is_compiled)
            block->phase = block->work == WORK_STEP ? PHASE_COMPILED : PHASE_BETWEEN;
        else if (!trains)
            block->phase = runs_model ? PHASE_INFERENCE : PHASE_BETWEEN;
    }
}
