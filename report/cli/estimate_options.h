/* The flags that describe a job. `vramtrace estimate` takes them, and so does the report, where
 * they stand in for what it would read from the trace. */
#pragma once

#include <getopt.h>

#include "report/analysis/formula/job.h"

#define JOB_OPTION_COUNT 20
/* getopt_long() returns this, plus the flag's place in the list. */
#define JOB_OPTION_FIRST 1024

/* Writes JOB_OPTION_COUNT rows for getopt_long(), without the row of zeros that ends a table. */
void job_options_list(struct option *rows);

static inline bool is_job_option(int code)
{
    return code >= JOB_OPTION_FIRST && code < JOB_OPTION_FIRST + JOB_OPTION_COUNT;
}

/* Applies one flag to a job that started as all zeros. --model reads its file here. */
bool job_option_apply(struct job *job, int code, const char *argument, struct error *error);

/* The flags' lines for --help. */
extern const char job_options_help[];
