/* A running job as text. Both need a watch whose `fullest` is there. */
#pragma once

#include "report/analysis/runs/job_status.h"
#include "report/view/text/screen.h"

/* A screenful, with what matters most at the top. The caller cuts it to the terminal's height. */
void text_job_status(struct screen *screen, const struct job_status *job);
/* One line, for a log. */
void text_job_status_line(struct screen *screen, const struct job_status *job);
