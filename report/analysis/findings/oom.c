/* The last request that failed. */
#include "report/analysis/cache/cache.h"
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

DETECTOR(oom)
{
    const struct cache_report *cache = context->device->cache;
    if (!cache->failures.count)
        return;
    const struct failure *failure = &cache->failures.items[cache->failures.count - 1];
    /* Libraries probe for memory as a matter of course. */
    if (failure->in_library && !failure->fatal)
        return;
    struct finding *finding = finding_add(context, failure->bytes, failure->stack);
    AUTO_FREE char *need = failure->need && failure->fatal
                               ? xasprintf(" The job needs %s %s.",
                                           failure->need->is_lower_bound ? "at least" : "about",
                                           SIZE(failure->need->bytes))
                               : xstrdup("");
    finding->summary =
        xasprintf("%s ran out of memory%s, with %s live and %s cached.%s",
                  failure->in_library ? "A library's own CUDA call" : "The allocator",
                  cause_phrase(failure->cause), SIZE(failure->live), SIZE(failure->cached),
                  failure->fatal ? need : " The program caught the error and survived.");
    if (!failure->fatal)
        finding->advice = xasprintf("It was caught, so act only if it was not expected. %s",
                                    cache->failure_advice);
    else if (cache->what_if.none_helps)
        finding->advice = xasprintf("None of the usual allocator settings lets it through. %s",
                                    cache->failure_advice);
    else
        finding_advise_setting(finding, context, cache->failure_advice);
}
