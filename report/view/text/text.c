#include "report/view/text/text.h"

#include "report/view/wording.h"

#include "report/view/doubts.h"

/* The answer first, then the evidence. */
static text_section *const sections[] = {
    text_oom,    text_target,  text_peak,          text_findings,     text_holders, text_serving,
    text_cells,  text_buckets, text_timeline,      text_compiled,     text_sites,   text_modules,
    text_advice, text_cache,   text_device_memory, text_size_classes, text_forward, text_theory,
};

static void text_caveat(struct screen *screen, const char *label, const char *sentence)
{
    screen_put(screen, STYLE_WARNING, "%s ", label);
    screen_wrap(screen, STYLE_PLAIN, 2, "%s", sentence);
}

void text_run(struct screen *screen, const struct report *report)
{
    const struct run_info *run = &report->source->run;
    screen_put(screen, STYLE_BOLD, "vramtrace: ");
    if (run->rank >= 0)
        screen_put(screen, STYLE_PLAIN, "rank %d, ", run->rank);
    screen_line(screen, STYLE_PLAIN, "%s",
                run->command[0] ? command_without_folder(run->command) : run->path);
    if (run->simulated_gpu[0]) {
        screen_put(screen, STYLE_WARNING, "SIMULATED ");
        screen_wrap(screen, STYLE_PLAIN, 2, "%s: the allocator was real, the GPU was not.",
                    run->simulated_gpu);
    }
    if (run->gave_up)
        text_caveat(screen, "TRACER GAVE UP",
                    "The program went on untraced, so its true peak is unknown. This is the run up "
                    "to then. The program's standard error says why.");
    if (run->cut)
        text_caveat(screen, "CUT", "The file was cut short or damaged. This is as far as it goes.");
    else if (run->running)
        text_caveat(screen, "RUNNING", "The process has not ended. This is its run so far.");
    else if (!run->complete && !run->gave_up)
        text_caveat(screen, "CUT SHORT",
                    "The process did not exit in order: it was killed, or is still running.");
    ARRAY_FOREACH (note, &run->notes)
        text_caveat(screen, "NOTE", *note);
}

void text_device(struct screen *screen, const struct device_report *device)
{
    if (device->explanation) {
        text_explanation(screen, device);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        sections[i](screen, device);
}

void text_report(struct screen *screen, const struct report *report)
{
    text_run(screen, report);
    text_doubts(screen, &report->source->run.doubts);
    if (!report->devices.count)
        screen_line(screen, STYLE_PLAIN, "No use of a GPU was recorded.");
    ARRAY_FOREACH (device, &report->devices)
        text_device(screen, device);
}
