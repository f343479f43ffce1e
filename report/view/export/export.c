#include "report/view/export/export.h"

#include <string.h>

static const struct export *const exports[] = {&csv_export, &timeline_export, &perfetto_export,
                                               &snapshot_export, &folded_export};

const struct export *export_named(const char *name, struct error *error)
{
    char known[128] = "";
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        if (!strcasecmp(name, exports[i]->name))
            return exports[i];
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", exports[i]->name);
    }
    fail(error, "'%s' is not one of %s", name, known);
    return NULL;
}

void export_report(const struct export *export, struct export_stream *stream,
                   const struct report *report)
{
    ARRAY_FOREACH (device, &report->devices) {
        export->device(stream, device);
        stream->devices_written++;
    }
}
