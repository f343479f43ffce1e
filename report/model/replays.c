#include "report/model/replays.h"

#include "report/model/passes.h"

#define SIGNS                                                                                      \
    (ROUND_GRADIENTS_FREED | ROUND_ZERO_GRAD | ROUND_OPTIMIZER_ALLOCATED |                         \
     ROUND_OPTIMIZER_ENTERED | ROUND_GRADIENT_SHAPED)

/* The round's earlier signs are put aside, so that the capture's own show. */
static void begin_capture(struct survey *survey, struct captured_graph *graph)
{
    *graph = (struct captured_graph){.rounds = survey->rounds.count,
                                     .calls = survey->passes.count,
                                     .signs = *this_round(survey) & SIGNS,
                                     .is_open = true};
    *this_round(survey) &= ~SIGNS;
}

static void end_capture(struct survey *survey, struct captured_graph *graph)
{
    struct captured_graph ended = {.rounds = survey->rounds.count,
                                   .calls = survey->passes.count,
                                   .is_fresh = true,
                                   .has_forward = survey->passes.count > graph->calls,
                                   .has_backward = survey->rounds.count > graph->rounds};
    for (size_t round = graph->rounds - 1; round < survey->rounds.count; round++)
        ended.signs |= survey->rounds.items[round] & SIGNS;
    for (size_t call = graph->calls; call < survey->passes.count; call++)
        ended.may_train |= survey->passes.items[call] & PASS_MAY_TRAIN;
    survey->rounds.items[graph->rounds - 1] |= graph->signs;
    *graph = ended;
}

static uint8_t replay(struct survey *survey, struct captured_graph *graph,
                      const struct event *event)
{
    /* A capture runs nothing, so it and the replay that follows are one. */
    bool was_counted = graph->is_fresh && graph->rounds == survey->rounds.count &&
                       graph->calls == survey->passes.count;
    graph->is_fresh = false;
    if (event->flags & EVENT_IN_BACKWARD)
        return passes_enter_backward(survey);
    if (was_counted) {
        calls_count_in(&survey->calls, CALLEE_GRAPH(event->address));
        return 0;
    }
    uint8_t note = 0;
    if (graph->has_backward)
        note = passes_enter_backward(survey);
    else if (graph->has_forward)
        note = passes_replay_forward(survey, CALLEE_GRAPH(event->address), graph->may_train);
    *this_round(survey) |= graph->signs;
    return note;
}

void replays_see(struct survey *survey, const struct event *event)
{
    struct captured_graph *graph = ARRAY_AT(&survey->surveyor->graphs, event->address);
    if (!(event->flags & EVENT_IN_BACKWARD))
        passes_step_outside(survey);
    if (event->bytes == GRAPH_REPLAY)
        *ARRAY_PUSH(&survey->replays) = replay(survey, graph, event);
    else if (event->bytes == GRAPH_BEGIN)
        begin_capture(survey, graph);
    else if (graph->is_open)
        end_capture(survey, graph);
}
