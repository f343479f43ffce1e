/* The formats of other tools. One export takes any number of processes, one after the other. */
#pragma once

#include <stdio.h>

#include "report/analysis/report.h"

struct export_stream {
    FILE *out;
    bool several_processes;
    size_t devices_written;
};

/* `begin` and `end` may be NULL. */
struct export
{
    const char *name;
    bool binary; /* not for a terminal */
    void (*begin)(struct export_stream * stream);
    void (*device)(struct export_stream * stream, const struct device_report *device);
    /* In place of `device`, for a format that has room for one process only. */
    void (*process)(struct export_stream * stream, const struct report *report);
    void (*end)(struct export_stream * stream);
};

extern const struct export csv_export, timeline_export, perfetto_export, snapshot_export,
    folded_export;

extern const struct export *const exports[]; /* ends with NULL */

/* Gives each of the report's devices to `device`. */
void export_report(const struct export *export, struct export_stream *stream,
                   const struct report *report);
