/* The report as one page, which needs no other file and no network. */
#pragma once

#include "report/analysis/runs/charts.h"
#include "report/analysis/runs/fleet.h"

/* The job's summary, and its worst process in detail. `charts` has one for each of its devices.
 * The caller frees the result. */
char *html_page(const struct fleet *fleet, const struct charts *charts);
