#include "tools/launcher/fit/loop.h"

#include <sys/param.h>

#include "tools/launcher/fit/search.h"

/* Some scripts ask for too much on purpose, whatever the value. What the first run that fits
 * survives, up to this many failures, is not held against the others. */
#define FIRST_RUN_FAILURES 16

/* The search counts in multiples of --multiple. */
struct state {
    struct fit_loop *loop;
    const struct fit_options *options;
    struct search search;
    struct probe_plan plan; /* all but its value and patience carries over */
};

static struct probe *latest_with(const struct state *state, uint64_t multiples)
{
    for (size_t i = state->loop->probes.count; i-- > 0;) {
        struct probe *probe = &state->loop->probes.items[i];
        if (probe->plan.value == multiples * state->options->multiple)
            return probe;
    }
    return NULL;
}

static void update_ends(struct state *state)
{
    struct fit_loop *loop = state->loop;
    loop->best = latest_with(state, search_best(&state->search));
    loop->next = latest_with(state, state->search.ceiling);
    ARRAY_FOREACH (probe, &loop->probes) {
        if (probe != loop->best && probe != loop->next)
            trial_deinit(&probe->trial);
    }
}

/* A run that was stopped early stands for a whole one only until another shows that steps which
 * come later need more. The answer's run is watched for longer, to give that a chance to show. */
static bool choose_next(struct state *state)
{
    uint64_t multiples = search_next(&state->search);
    const struct probe *best = state->loop->best;
    state->plan.patient = !multiples || search_would_end(&state->search, multiples);
    if (multiples)
        state->plan.value = multiples * state->options->multiple;
    else if (best && best->outcome != OUTCOME_ENDED && !best->plan.patient &&
             !search_is_flat(&state->search))
        state->plan.value = best->plan.value;
    else
        return false;
    return true;
}

static void record_miss(struct state *state, const struct probe *probe, uint64_t multiples)
{
    const struct probe *best = latest_with(state, search_best(&state->search));
    uint32_t step = probe->seen.refused_in;
    bool out_of_memory = probe->outcome == OUTCOME_OUT_OF_MEMORY;
    /* The best run so far was this value's, or was stopped before the step that failed here. */
    if (best && (best == probe ||
                 (out_of_memory && best->outcome != OUTCOME_ENDED && best->seen.steps < step))) {
        state->plan.steps = MAX(state->plan.steps, (uint64_t)step + step / 4 + 1);
        search_forget_fits(&state->search);
    }
    search_record_miss(&state->search, multiples, out_of_memory ? probe->seen.refused_load : 0);
}

/* Returns false where the search cannot go on from this probe. */
static bool record(struct state *state, const struct probe *probe)
{
    uint64_t multiples = probe->plan.value / state->options->multiple;
    if (outcome_fits(probe->outcome)) {
        if (!probe->seen.devices)
            return false;
        state->plan.allowed_failures = MIN(state->plan.allowed_failures, probe->seen.failures);
        search_record_fit(&state->search, multiples, footprint_load(&probe->seen.fullest));
        return true;
    }
    record_miss(state, probe, multiples);
    /* A script that fails at the outset is broken, and would only fail again. */
    return probe->outcome != OUTCOME_FAILED || state->search.fits.count > 0;
}

static enum limit find_limit(const struct state *state)
{
    const struct fit_loop *loop = state->loop;
    const struct probe *last = &loop->probes.items[loop->probes.count - 1];
    if (outcome_fits(last->outcome) && !last->seen.devices)
        return LIMIT_NO_GPU;
    if (loop->next)
        return loop->next->outcome == OUTCOME_FAILED ? LIMIT_ERROR : LIMIT_MEMORY;
    return search_best(&state->search) == state->search.most ? LIMIT_MAX : LIMIT_NONE;
}

bool fit_loop_run(struct fit_loop *loop, const struct fit_options *options,
                  struct fit_loop_listener listener, struct error *error)
{
    *loop = (struct fit_loop){0};
    struct state state = {
        .loop = loop,
        .options = options,
        .search = {.least = howmany(options->least, options->multiple),
                   .most = options->most / options->multiple},
        .plan = {.steps = options->steps, .allowed_failures = FIRST_RUN_FAILURES},
    };
    bool ran = true;
    for (bool going = true; going && choose_next(&state);) {
        struct probe *probe = ARRAY_PUSH(&loop->probes);
        probe->plan = state.plan;
        ran = probe_run(probe, options, listener.running, error);
        if (!ran)
            break;
        listener.finished(probe);
        path_list traces = trial_traces(&probe->trial);
        observe_doubts(&traces, &loop->doubts);
        paths_free(&traces);
        going = record(&state, probe);
        update_ends(&state);
    }
    if (ran)
        loop->limit = find_limit(&state);
    search_deinit(&state.search);
    return ran;
}

void fit_loop_deinit(struct fit_loop *loop)
{
    ARRAY_FOREACH (probe, &loop->probes)
        trial_deinit(&probe->trial);
    ARRAY_FREE(&loop->probes);
    doubts_free(&loop->doubts);
}
