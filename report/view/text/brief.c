#include "report/view/text/brief.h"

#include <limits.h>
#include <string.h>

#include "report/analysis/cache/cache.h"
#include "report/view/doubts.h"
#include "report/view/text/fleet.h"
#include "report/view/text/text.h"

#define MOST_LINES 24
#define MOST_FINDINGS 3

/* What a screen may do without, the least needed last. */
struct extras {
    bool notes;
    int findings;
    int plan_lines; /* as for text_plan() */
};

static void text_heading_lines(struct screen *screen, const struct fleet *fleet, bool notes)
{
    const struct run_info *run = &fleet->worst_report->source->run;
    if (fleet->worst && fleet_is_many(fleet))
        screen_line(screen, STYLE_BOLD, "JOB of %s process%s. The worst is %s.",
                    COUNT(fleet->processes), fleet->processes == 1 ? "" : "es",
                    WHO(fleet, fleet->worst));
    if (notes) {
        text_remarks(screen, fleet, remark_on_leftovers);
        text_run(screen, fleet->worst_report);
        text_doubts(screen, &fleet->doubts);
    } else {
        screen_line(screen, STYLE_WARNING, "%s%sThe full report has more notes on this run.",
                    fleet->doubts.count     ? "SIMULATED, IN DOUBT. "
                    : run->simulated_gpu[0] ? "SIMULATED. "
                                            : "",
                    run->complete ? "" : "INCOMPLETE. ");
    }
}

static char *compose(struct screen screen, const struct fleet *fleet, struct extras extras)
{
    char *text = NULL;
    size_t size = 0;
    screen.out = xopen_memstream(&text, &size);
    const struct device_report *device = fleet_worst_device(fleet);
    text_heading_lines(&screen, fleet, extras.notes);
    if (!device) {
        screen_line(&screen, STYLE_PLAIN, "No use of a GPU was recorded.");
    } else if (device->cache->fatal) {
        text_verdict(&screen, device, extras.plan_lines);
    } else {
        text_plan(&screen, device, extras.plan_lines);
        text_peak(&screen, device);
        text_first_findings(&screen, device, extras.findings);
    }
    fclose(screen.out);
    return text;
}

/* The length of the text's first lines. */
static size_t length_of_lines(const char *text, int lines)
{
    const char *end = text;
    for (; lines && *end; end++)
        lines -= *end == '\n';
    return (size_t)(end - text);
}

void text_brief(struct screen *screen, const struct fleet *fleet)
{
    static const struct extras tries[] = {{true, MOST_FINDINGS, INT_MAX},
                                          {true, 2, INT_MAX},
                                          {true, 1, INT_MAX},
                                          {false, 1, INT_MAX},
                                          {true, 0, INT_MAX},
                                          {false, 0, INT_MAX},
                                          {true, 1, 0},
                                          {false, 1, 0},
                                          {false, 0, 0}};
    AUTO_FREE char *text = NULL;
    for (size_t i = 0; i < COUNT_OF(tries); i++) {
        free(text);
        text = compose(*screen, fleet, tries[i]);
        if (!text[length_of_lines(text, MOST_LINES)]) {
            fputs(text, screen->out);
            return;
        }
    }
    fwrite(text, 1, length_of_lines(text, MOST_LINES - 1), screen->out);
    screen_line(screen, STYLE_DIM, "  ... and more without --brief.");
}
