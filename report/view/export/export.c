#include "report/view/export/export.h"

const struct export *const exports[] = {&csv_export,      &timeline_export, &perfetto_export,
                                        &snapshot_export, &folded_export,   NULL};

void export_report(const struct export *export, struct export_stream *stream,
                   const struct report *report)
{
    ARRAY_FOREACH (device, &report->devices) {
        export->device(stream, device);
        stream->devices_written++;
    }
}
