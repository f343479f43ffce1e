/* A diff as text and as JSON. */
#pragma once

#include "report/analysis/runs/diff.h"
#include "report/view/json/json.h"
#include "report/view/text/screen.h"

/* `among_many` says that a side was chosen as the worst of several GPUs. */
void text_diff(struct screen *screen, const struct diff *diff, bool among_many);
json_t *json_diff(const struct diff *diff);
