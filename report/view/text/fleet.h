/* A job's processes and GPUs as text. */
#pragma once

#include "report/view/remarks.h"

/* What stands out, a row for each member, and the worst in detail. */
void text_fleet(struct screen *screen, const struct fleet *fleet);
void text_remarks(struct screen *screen, const struct fleet *fleet, remarker *make);
void text_sharing(struct screen *screen, const struct fleet *fleet);
