/* libFuzzer's entry: reads the input as vramtrace-report would, through the analyses, text, JSON
 * and exports. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "report/analysis/report.h"
#include "report/view/export/export.h"
#include "report/view/json/json.h"
#include "report/view/text/text.h"

/* Asking for a what-if replays the run dozens of times, so only some inputs do. */
#define WHAT_IF_EVERY 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void export_to(FILE *out, const struct export *export, const struct report *report)
{
    struct export_stream stream = {.out = out};
    if (export->begin)
        export->begin(&stream);
    if (export->process)
        export->process(&stream, report);
    else
        export_report(export, &stream, report);
    if (export->end)
        export->end(&stream);
}

static void show(const struct report *report, size_t choice)
{
    static const struct export *const exports[] = {&csv_export, &timeline_export, &perfetto_export,
                                                   &snapshot_export, &folded_export};
    static FILE *nowhere;
    if (!nowhere && !(nowhere = fopen("/dev/null", "we")))
        abort();
    struct screen screen = screen_on(nowhere);
    text_report(&screen, report);
    json_print(nowhere, json_report(report));
    export_to(nowhere, exports[choice % COUNT_OF(exports)], report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const what_if[] = {
        "max_split_size_mb:20,garbage_collection_threshold:0.5,per_process_memory_fraction:0.5"};
    int file = memfd_create("input", MFD_CLOEXEC);
    if (file < 0 || write(file, data, size) != (ssize_t)size)
        abort();
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);
    struct report_request request = {.what_if = what_if,
                                     .what_if_count = size % WHAT_IF_EVERY == 0};
    struct error error;
    struct report *report = report_create(path, &request, &error);
    if (report)
        show(report, size);
    report_destroy(report);
    close(file);
    return 0;
}
