/* The report as one page, which needs no other file and no network. */
#pragma once

#include "report/analysis/runs/fleet.h"

/* The job's summary, and its worst process in detail. Reads that process's events again. The
 * caller frees the result. */
char *html_page(const struct fleet *fleet);
