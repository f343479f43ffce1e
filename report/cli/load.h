/* Reads the traces of one job into a fleet, one after the other. */
#pragma once

#include "report/analysis/runs/fleet.h"
#include "report/cli/options.h"
#include "report/cli/progress_bar.h"
#include "report/read/folder.h"

/* Sees each report while it is in memory. Returning false ends the reading as a failure. */
struct report_visitor {
    bool (*visit)(void *context, const struct report *report, struct error *error);
    void *context;
};

/* Finishes `fleet`, which starts empty. Among several files, one that cannot be read is listed in
 * the fleet, and one without the chosen rank, GPU or window is left out. Fails if none is left. */
bool load_fleet(struct fleet *fleet, const struct job_files *files, const struct options *options,
                struct progress_bar *bar, struct report_visitor visitor, struct error *error);
