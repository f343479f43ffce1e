/* A compiled function that returns new weights or optimizer state while the old are still there. */
#include "report/analysis/findings/context.h"
#include "report/base/size.h"

static char *quoted_names(const struct compiled_function *function)
{
    char *list = xstrdup("");
    for (size_t i = 0; i < MOST_UNDONATED_NAMES && function->undonated[i]; i++) {
        AUTO_FREE char *before = list;
        list = xasprintf("%s%s\"%s\"", before, i ? ", " : "", function->undonated[i]);
    }
    return list;
}

DETECTOR(undonated_state)
{
    ARRAY_FOREACH (function, &context->device->model.labels.functions) {
        if (!function->undonated[0] || !is_worth_a_change(context, function->held_twice))
            continue;
        struct finding *finding = finding_add(context, function->held_twice, function->stack);
        AUTO_FREE char *names = quoted_names(function);
        finding->summary =
            xasprintf("%s returns %s of new weights and optimizer state while it still holds the "
                      "old, which were not donated.",
                      function->name, SIZE(function->held_twice));
        finding->advice =
            xasprintf("Let the results take their place: pass `donate_argnames=[%s]`, or "
                      "`donate_argnums`, to its `jit`. The arrays passed in cannot be used again.",
                      names);
    }
}
