#include "tools/launcher/fit/probe.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "report/base/memory.h"
#include "report/cli/progress_bar.h"

#define POLL_SECONDS 0.1
/* Each look reads the traces from their start, and must leave most of the time to the command. */
#define REST_PER_READING 5
/* A run whose steps do not repeat is stopped when it has done both of these. */
#define VARYING_STEPS 100
#define VARYING_SECONDS 20
#define PATIENCE_SECONDS 10

/* For failures that no trace shows, such as a GPU too full to hold a context. */
static const char *const out_of_memory_messages[] = {
    "CUDA out of memory",   "CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY",
    "_STATUS_ALLOC_FAILED", "RESOURCE_EXHAUSTED",
};

static char *substitute(const char *word, uint64_t value)
{
    const char *mark = strstr(word, PLACEHOLDER);
    char *result = xstrdup("");
    for (; mark; mark = strstr(word, PLACEHOLDER)) {
        AUTO_FREE char *before = result;
        result = xasprintf("%s%.*s%" PRIu64, before, (int)(mark - word), word, value);
        word = mark + strlen(PLACEHOLDER);
    }
    AUTO_FREE char *before = result;
    return xasprintf("%s%s", before, word);
}

static bool start(struct probe *probe, char *const *command, struct error *error)
{
    ARRAY(char *) words = {0};
    for (char *const *word = command; *word; word++)
        *ARRAY_PUSH(&words) = substitute(*word, probe->plan.value);
    *ARRAY_PUSH(&words) = NULL;
    bool started = trial_start(&probe->trial, words.items, error);
    ARRAY_FOREACH (word, &words)
        free(*word);
    ARRAY_FREE(&words);
    return started;
}

static void look(struct probe *probe)
{
    path_list traces = trial_traces(&probe->trial);
    probe->seen = observe(&traces);
    paths_free(&traces);
}

static bool says_out_of_memory(const struct trial *trial)
{
    AUTO_FREE char *output = trial_output(trial);
    for (size_t i = 0; i < COUNT_OF(out_of_memory_messages); i++) {
        if (strstr(output, out_of_memory_messages[i]))
            return true;
    }
    return false;
}

static bool has_too_many_failures(const struct probe *probe)
{
    return probe->seen.failures > probe->plan.allowed_failures;
}

static enum outcome judge_ending(const struct probe *probe)
{
    const struct observation *seen = &probe->seen;
    if (has_too_many_failures(probe) || (seen->failures && seen->ends_refused))
        return OUTCOME_OUT_OF_MEMORY;
    if (probe->status == 0)
        return OUTCOME_ENDED;
    return seen->ends_refused || says_out_of_memory(&probe->trial) ? OUTCOME_OUT_OF_MEMORY
                                                                   : OUTCOME_FAILED;
}

/* When things happened, in seconds from the probe's start. INFINITY until they have. */
struct watch {
    double first_step, enough;
};

static bool has_seen_enough(const struct probe *probe, struct watch *watch)
{
    const struct observation *seen = &probe->seen;
    if (seen->steps)
        watch->first_step = fmin(watch->first_step, probe->seconds);
    bool varied_for_long =
        seen->steps >= VARYING_STEPS && probe->seconds >= watch->first_step + VARYING_SECONDS;
    if (seen->steps < probe->plan.steps || (seen->failures && seen->ends_refused))
        return false;
    if (seen->repeats || varied_for_long)
        watch->enough = fmin(watch->enough, probe->seconds);
    return probe->seconds >= watch->enough + (probe->plan.patient ? PATIENCE_SECONDS : 0) &&
           (seen->repeats || varied_for_long);
}

bool probe_run(struct probe *probe, const struct fit_options *options,
               void (*show)(const struct probe *), struct error *error)
{
    if (!start(probe, options->command, error))
        return false;
    struct watch watch = {INFINITY, INFINITY};
    double began = monotonic_seconds(), rest = POLL_SECONDS;
    for (;;) {
        bool ended = trial_wait(&probe->trial, rest);
        if (trial_interruption())
            return fail(error, "interrupted");
        double now = monotonic_seconds();
        look(probe);
        rest = fmax(POLL_SECONDS, (monotonic_seconds() - now) * REST_PER_READING);
        probe->seconds = now - began;
        probe->status = probe->trial.status;
        if (ended)
            probe->outcome = judge_ending(probe);
        else if (has_too_many_failures(probe))
            probe->outcome = OUTCOME_OUT_OF_MEMORY;
        else if (!options->full && has_seen_enough(probe, &watch))
            probe->outcome = probe->seen.repeats ? OUTCOME_REPEATS : OUTCOME_SO_FAR;
        else {
            show(probe);
            continue;
        }
        trial_stop(&probe->trial);
        return true;
    }
}
