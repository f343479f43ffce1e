/* The variables of calls that failed, which their exception keeps while the program tries again. */
#include "report/analysis/findings/holder_words.h"
#include "report/base/size.h"

struct attempt {
    const struct sighting *sighting;
    uint64_t bytes;
};

static struct attempt attempt_at(const struct sighting *sighting)
{
    struct attempt attempt = {sighting, 0};
    ARRAY_FOREACH (holder, &sighting->census->holders)
        attempt.bytes += holder_is_failed_attempt(holder) ? holder->bytes : 0;
    return attempt;
}

/* Memory that is held while nothing else is asked for has cost nothing. In a run that died, only
 * what was held at the failure counts. */
static struct attempt worst_attempt(const struct context *context)
{
    const struct device_report *device = context->device;
    struct attempt worst = {0};
    ARRAY_FOREACH (sighting, &device->holders->sightings) {
        const struct recorded_census *census = sighting->census;
        bool counts = context->died ? sighting->mark.event >= context->worst->mark.event &&
                                          census->is_at_failure
                                    : !census->is_at_exit;
        struct attempt attempt = attempt_at(sighting);
        /* A retry that failed says more than a larger pile that did no harm. */
        bool was_fatal = worst.bytes && worst.sighting->census->is_at_failure;
        if (counts && is_worth_a_change(context, attempt.bytes) &&
            (census->is_at_failure - was_fatal ?: COMPARE(attempt.bytes, worst.bytes)) > 0)
            worst = attempt;
    }
    return worst;
}

static char *word_advice(const struct holder *holder)
{
    char *release = word_release(holder);
    if (release)
        return release;
    if (holder->listed->root == ROOT_HANDLED)
        return xstrdup("Try again after the `except` block, and not inside it: only note there "
                       "that the attempt failed. Its tensors are freed when the block ends.");
    return xasprintf("Try again only once `%s` is gone: after its `except` block, and with "
                     "`str(error)` kept in place of the exception.",
                     holder->path);
}

static bool is_a_leak(const struct context *context, const struct listed_holder *holder)
{
    ARRAY_FOREACH (finding, &context->device->findings)
        if (finding->holder.path && finding->holder.listed->path == holder->path)
            return true;
    return false;
}

DETECTOR(failed_attempt)
{
    struct attempt attempt =
        context->device->holders ? worst_attempt(context) : (struct attempt){0};
    if (!attempt.bytes)
        return;
    struct found_holder found = {.sighting = attempt.sighting};
    ARRAY_FOREACH (holder, &attempt.sighting->census->holders)
        if (holder_is_failed_attempt(holder) &&
            (!found.holder || holder->bytes > found.holder->bytes))
            found.holder = holder;
    if (!found.holder || is_a_leak(context, found.holder))
        return;
    const struct kept_blocks *largest = NULL;
    ARRAY_FOREACH (held, &attempt.sighting->held)
        if (held->holder == found.holder && (!largest || held->bytes > largest->bytes))
            largest = held;
    struct finding *finding =
        finding_add_at_call(context, attempt.bytes, largest ? largest->stack : 0);
    finding_set_holder(finding, context, &found);
    AUTO_FREE char *holding = word_holding(finding, &found);
    finding->summary = xasprintf(
        "%s keeps the tensors of an attempt that failed, %s: %s.",
        found.holder->root == ROOT_HANDLED          ? "The exception that is being handled"
        : found.holder->root == ROOT_LAST_TRACEBACK ? "The session's last traceback"
                                                    : "An exception's traceback",
        attempt.sighting->census->is_at_failure ? "and the next one ran out of memory beside them"
                                                : "while the program goes on",
        holding);
    finding->advice = word_advice(&finding->holder);
}
