/* The smallest device in which a run fits. */
#pragma once

#include "report/analysis/replay/replay.h"

/* A whole number of MiB at which the run fits and one less at which it does not; 0 where it fits
 * in none. `must_pass` also asks that the last failure succeeds. */
uint64_t smallest_memory(const struct requests *requests, struct replay_plan plan, bool must_pass);
