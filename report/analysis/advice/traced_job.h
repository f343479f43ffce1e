/* A traced run as a subject: which changes are open to it, and what each set of them would take. */
#pragma once

#include "report/analysis/advice/subject.h"
#include "report/analysis/advice/variant.h"
#include "report/read/settings.h"

/* The most that parts of the run outside the sampled step hold, beside weights and state. */
struct elsewhere {
    uint64_t loading, evaluating;
};

/* It points into itself, so must not move. */
struct traced_job {
    struct subject subject;
    /* For a change that would apply but cannot be weighed, completes "No estimate: ...". */
    const char *withheld[CHANGE_COUNT];
    char *layer_words; /* for the subject's `layer`, or NULL */

    const struct device_report *device;
    struct baseline baseline;
    struct variant as_traced, mixed; /* the second is empty until it is needed */
    /* Weighs in place of those, for a job that died before it showed a whole pass; or NULL. */
    const struct estimate *formula;
    struct settings settings;
    uint64_t outside;

    /* For a plan: see traced_job_take_whole_run(). */
    bool is_whole_run;
    struct elsewhere elsewhere;
    double untidiness; /* the share by which the run needs more room than its one step */
};

void traced_job_init(struct traced_job *job, const struct device_report *device);
void traced_job_deinit(struct traced_job *job);

/* From here on it weighs the whole run with a steady step, and no longer the sampled step alone. */
void traced_job_take_whole_run(struct traced_job *job, struct elsewhere elsewhere);

/* Whether the run's own requests, replayed, say how it would fare with these changes. */
bool traced_job_replays(const struct traced_job *job, const struct changes *changes);

/* Sets `withheld`, and all of `subject` but how it is weighed. */
void offers_find(struct traced_job *job);
