/* Everything that a view may show of one recorded process. */
#pragma once

#include "report/analysis/core/analysis.h"

struct report {
    struct source *source;
    struct origins origins;
    ARRAY(struct device_report) devices;
};

/* `request` must outlast the report. Returns NULL where the file cannot be read, or has no such
 * device or window. */
struct report *report_create(const char *path, const struct report_request *request,
                             struct error *error);
void report_destroy(struct report *report);
