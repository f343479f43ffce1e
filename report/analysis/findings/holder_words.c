#include "report/analysis/findings/holder_words.h"

#include <inttypes.h>

#include "report/base/size.h"

void finding_set_holder(struct finding *finding, const struct context *context,
                        const struct found_holder *found)
{
    if (found->holder)
        finding->holder = holder_of(context->device, found->sighting, found->holder);
}

struct call {
    const struct catalog *catalog;
    uint32_t stack;
};

static bool is_from_call(const struct kept_blocks *held, const struct sighting *sighting,
                         const void *data)
{
    (void)sighting;
    const struct call *call = data;
    uint32_t stack = held->stack;
    while (stack && stack != call->stack)
        stack = stack_caller(call->catalog, stack);
    return stack && !held->is_workspace;
}

void finding_seek_holder(struct finding *finding, const struct context *context, uint32_t stack)
{
    struct found_holder found = holder_with_most(context->device->holders, is_from_call,
                                                 &(struct call){context->device->catalog, stack});
    finding_set_holder(finding, context, &found);
}

char *word_holding(const struct finding *finding, const struct found_holder *found)
{
    const struct holder *holder = &finding->holder;
    const struct sighting *sighting = found->sighting;
    bool is_early = holder->bytes < finding->bytes && !sighting->census->is_at_exit &&
                    !sighting->census->is_at_failure;
    AUTO_FREE char *when = is_early && !sighting->is_in_gap && sighting->mark.step
                               ? xasprintf(" by step %" PRIu32, sighting->mark.step)
                               : xstrdup(is_early ? " part of the way" : "");
    enum holder_root root = holder->listed->root;
    return xasprintf("%s holds %s in %" PRIu64 " tensor%s%s",
                     is_outside_python(holder->listed) ? "C++ code, and no Python variable,"
                     : root == ROOT_CYCLE              ? "An unreachable cycle"
                                                       : holder->path,
                     SIZE(holder->bytes), holder->tensors, holder->tensors == 1 ? "" : "s", when);
}

char *word_release(const struct holder *holder)
{
    const struct listed_holder *listed = holder->listed;
    if (listed->root == ROOT_CYCLE)
        return xasprintf("Nothing leads to `%s` any more, but it is part of a reference cycle, "
                         "which only the collector frees. Break the cycle, with `weakref` or by "
                         "clearing the attribute, or call `gc.collect()`.",
                         listed->path);
    if (listed->root == ROOT_LAST_TRACEBACK)
        return xstrdup("The session keeps its last traceback, with every variable of the calls "
                       "that failed. Run `import sys, gc, traceback; "
                       "traceback.clear_frames(sys.last_traceback); gc.collect()` before you try "
                       "again.");
    if (listed->traits & HOLDER_IS_CACHE)
        return xasprintf(
            "The cache of `%s` keeps every call's arguments, a method's `self` too, and "
            "its result. Remove `lru_cache` or `cache` from it, or call its "
            "`cache_clear()`.",
            holder->path);
    if (listed->traits & HOLDER_IS_HOOKS)
        return xasprintf("Hooks are registered again and again, and never removed: `%s` has "
                         "%" PRIu64 ", each with what it refers to. Register once, or keep the "
                         "handle and call its `remove()`.",
                         holder->path, listed->length);
    if (holder_is_failed_attempt(listed) && listed->traits & HOLDER_IS_COLLECTION)
        return xasprintf("`%s` keeps exceptions, and each one's traceback keeps every variable of "
                         "the calls that failed. Keep `str(error)` instead.",
                         holder->path);
    return NULL;
}

char *word_no_holder(const struct context *context)
{
    const struct device_report *device = context->device;
    bool is_partial = false;
    if (device->holders)
        ARRAY_FOREACH (sighting, &device->holders->sightings)
            is_partial |= sighting->census->search == SEARCH_PARTIAL;
    return xasprintf("No holder was found: %s.",
                     device->source->run.is_snapshot
                         ? "a snapshot does not say who refers to a tensor, and a trace does"
                     : !device->holders ? "the trace has no census, as with VRAMTRACE_HOLDERS=0"
                     : is_partial       ? "the census stopped at its budget"
                                        : "no census saw what keeps these tensors");
}
