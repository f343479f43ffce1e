/* How much lower the peak would be if some blocks were smaller. */
#pragma once

#include "report/analysis/findings/context.h"

/* The bytes that a block would have after the cure. */
typedef uint64_t cured_size(const void *cure, const struct context *context,
                            const struct live_block *block);

/* Of what happened: the peak, or what was live and asked for at the failure. Reads the events. */
uint64_t traced_saving(const struct context *context, cured_size *size, const void *cure);
/* The same, but in a run that died, of the whole step as it would have run. */
uint64_t peak_saving(const struct context *context, cured_size *size, const void *cure);

#define SAVING_MAY_BE_LARGER " The step was cut short, so more may be at stake."
/* That sentence where the rest of the step is unknown, else "". */
const char *saving_caveat(const struct context *context);

/* The request that the run died of, as a block. It has no bytes in a run that lived. */
static inline struct live_block failed_block(const struct context *context)
{
    const struct event *failure = &context->failure;
    return context->died ? (struct live_block){failure->bytes, failure->stack, failure->shape,
                                               BUCKET_OTHER, VERDICT_NO_EVIDENCE}
                         : (struct live_block){0};
}
