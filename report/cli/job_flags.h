/* The flags that describe a job. `vramtrace estimate` takes them, and so does the report, where
 * they stand in for what it would read from the trace. */
#pragma once

#include "report/analysis/formula/job.h"
#include "report/cli/command.h"

/* For a `struct job` that starts as all zeros. --model reads its file as it is parsed. */
extern const struct flag job_flags[];
