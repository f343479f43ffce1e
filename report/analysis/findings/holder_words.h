/* Gives a finding its holder, and the words for it. */
#pragma once

#include "report/analysis/findings/context.h"
#include "report/analysis/usage/holders.h"

/* Does nothing where none was found. */
void finding_set_holder(struct finding *finding, const struct context *context,
                        const struct found_holder *found);
/* Sets it to whatever held most of the blocks from this stack and the calls below it. */
void finding_seek_holder(struct finding *finding, const struct context *context, uint32_t stack);

/* The caller frees these. */
/* "meter.history holds 41.2 GiB in 411 tensors", and when, if the finding has more by its end. */
char *word_holding(const struct finding *finding, const struct found_holder *found);
/* The change that makes it let go, where that follows from the kind of holder alone; else NULL. */
char *word_release(const struct holder *holder);
/* That none was found, and why not. */
char *word_no_holder(const struct context *context);
