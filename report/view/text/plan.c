#include "report/analysis/advice/plan.h"

#include <limits.h>

#include "report/analysis/cache/cache.h"
#include "report/base/size.h"
#include "report/view/text/text.h"

#define TITLE_WIDTH 40
#define WORDS_INDENT 6

static void print_heading(struct screen *screen, const struct plan *plan, struct unit unit)
{
    const struct target *target = &plan->target;
    AUTO_FREE char *title = xasprintf("%s %s%s", plan->fits ? "TO FIT" : "NOTHING FITS",
                                      target->gpu ? target->gpu->name : SIZE(target->bytes),
                                      !plan->fits        ? ""
                                      : plan->is_partial ? ", at the least"
                                                         : ", cheapest first");
    screen_heading(screen, "%-*s peak %s   costs", TITLE_WIDTH + 2, title, unit.name);
    screen_newline(screen);
}

static void print_row(struct screen *screen, const char *joint, const char *title, struct unit unit,
                      uint64_t peak, const char *cost)
{
    screen_put(screen, STYLE_PLAIN, "  %s", joint);
    screen_put(screen, *cost ? STYLE_GOOD : STYLE_DIM, "%s", title);
    screen_pad(screen, TITLE_WIDTH + 2);
    screen_amount(screen, *cost ? STYLE_BOLD : STYLE_DIM, 9, unit, peak);
    screen_line(screen, STYLE_DIM, "%s%s", *cost ? "   " : "", cost);
}

static char *word_outcome(const struct plan *plan)
{
    if (plan->fits)
        return xasprintf("Estimated. With its cache and what lies outside the allocator, the job "
                         "then takes %s%s of %s.",
                         plan->is_partial ? "at least " : "", SIZE(plan->demand.total),
                         SIZE(plan->target.bytes));
    const struct gpu_profile *gpu = plan->smallest_gpu;
    return xasprintf("Estimated. %s takes a GPU of %s%s: %s%s.",
                     plan->remedies.count ? "Even so, the job" : "The job",
                     plan->is_partial ? "at least " : "", SIZE(plan->smallest_memory),
                     gpu ? "the smallest known is " : "more than any known", gpu ? gpu->name : "");
}

static void print_table(struct screen *screen, const struct plan *plan, bool says_how)
{
    struct unit unit = unit_for(plan->peak_before);
    print_heading(screen, plan, unit);
    if (says_how)
        print_row(screen, "", "as it is", unit, plan->peak_before, "");
    ARRAY_FOREACH (remedy, &plan->remedies) {
        print_row(screen, remedy == plan->remedies.items ? "" : "and ", remedy->title, unit,
                  remedy->peak, remedy->brief_cost);
        if (says_how) {
            screen_pad(screen, WORDS_INDENT);
            screen_wrap(screen, STYLE_CODE, WORDS_INDENT + 2, "%s", remedy->words);
        }
    }
    AUTO_FREE char *outcome = word_outcome(plan);
    screen_pad(screen, 2);
    screen_wrap(screen, plan->fits ? STYLE_DIM : STYLE_BAD, 2, "%s", outcome);
}

static int lines_of_table(const struct screen *screen, const struct plan *plan)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct screen trial = {.out = xopen_memstream(&text, &size), .width = screen->width};
    print_table(&trial, plan, true);
    fclose(trial.out);
    int lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    return lines;
}

static void print_plan(struct screen *screen, const struct plan *plan, int most_lines)
{
    bool is_short = most_lines < INT_MAX && lines_of_table(screen, plan) > most_lines;
    if (plan->why_not) {
        screen_heading(screen, "NO PLAN ");
        screen_wrap(screen, STYLE_PLAIN, 2, "for this run: %s.", plan->why_not);
    } else if (plan->fits && !plan->remedies.count) {
        screen_heading(screen, "FITS ");
        screen_wrap(screen, STYLE_PLAIN, 2,
                    "%s as it is%s: a peak of %s allocated, and %s of %s with the cache and what "
                    "lies outside the allocator.",
                    plan->target.gpu ? plan->target.gpu->name : "the target",
                    plan->is_exact ? "" : " (estimated)", SIZE(plan->demand.allocated),
                    SIZE(plan->demand.total), SIZE(plan->target.bytes));
    } else {
        print_table(screen, plan, !is_short);
    }
    if (plan->caveat && !is_short) {
        screen_pad(screen, 2);
        screen_wrap(screen, STYLE_WARNING, 2, "%s", plan->caveat);
    }
}

void text_plan_table(struct screen *screen, const struct plan *plan)
{
    print_plan(screen, plan, INT_MAX);
}

bool text_plan(struct screen *screen, const struct device_report *device, int most_lines)
{
    const struct plan *plan = device->plan;
    if (!plan || (plan->why_not && !device->request->target.bytes))
        return false;
    print_plan(screen, plan, most_lines);
    return true;
}

void text_target(struct screen *screen, const struct device_report *device)
{
    /* Else it is part of the verdict. */
    if (!device->cache->fatal)
        text_plan(screen, device, INT_MAX);
}
