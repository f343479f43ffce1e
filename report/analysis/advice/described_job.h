/* A plan for a job that no trace stands behind: the refined formula weighs each set of changes. */
#pragma once

#include "report/analysis/advice/plan.h"
#include "report/analysis/formula/estimate.h"

/* `estimate` is by the refined formula. */
void plan_from_estimate(struct plan *plan, const struct estimate *estimate, struct target target);
