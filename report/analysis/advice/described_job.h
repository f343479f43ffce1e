/* A job that the refined formula describes, which then weighs each set of changes. */
#pragma once

#include "report/analysis/advice/plan.h"
#include "report/analysis/advice/rehearsal.h"
#include "report/analysis/formula/estimate.h"

/* As `most` and `weigh` in struct subject. */
struct changes described_job_offers(const struct job *job);
struct demand described_job_weigh(const struct estimate *unchanged, const struct changes *changes,
                                  struct conditions conditions, uint64_t gpu_bytes);

/* For a job that no trace stands behind. */
void plan_from_estimate(struct plan *plan, const struct estimate *estimate, struct target target);
