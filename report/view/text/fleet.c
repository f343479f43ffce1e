#include "report/view/text/fleet.h"

#include <string.h>

#include "report/base/size.h"
#include "report/view/text/text.h"

/* A longer table goes to the end, so that it does not push the answer off the screen. */
#define MOST_LEADING_ROWS 32
#define MOST_LISTED 8
#define NAME_WIDTH 22
/* Percent by which the fullest GPU may pass the emptiest and still count as balanced. */
#define BALANCED_WITHIN 5

struct phrase phrase_member(const struct fleet *fleet, const struct member *member)
{
    struct phrase phrase;
    if (member->rank >= 0)
        snprintf(phrase.text, sizeof phrase.text, "rank %d, GPU %d", member->rank, member->device);
    else if (fleet->processes > 1)
        snprintf(phrase.text, sizeof phrase.text, "%.200s, GPU %d", basename(member->path),
                 member->device);
    else
        snprintf(phrase.text, sizeof phrase.text, "GPU %d", member->device);
    return phrase;
}

static struct phrase phrase_ending(const struct member *member)
{
    struct phrase phrase = {"ok"};
    if (member->ending == ENDED_OUT_OF_MEMORY)
        strcpy(phrase.text, "out of memory");
    else if (member->ending == ENDED_ERROR)
        snprintf(phrase.text, sizeof phrase.text, "exit status %d", member->exit_status);
    else if (member->ending == ENDED_CUT)
        strcpy(phrase.text, "cut short");
    else if (member->ending != ENDED_WELL)
        snprintf(phrase.text, sizeof phrase.text, "%s", ending_name(member->ending));
    return phrase;
}

static void text_first_failure(struct screen *screen, const struct fleet *fleet)
{
    const struct member *member = fleet->first_failure;
    if (!member) {
        if (fleet->processes > 1 && fleet->running) {
            screen_put(screen, STYLE_WARNING, "RUNNING ");
            screen_wrap(screen, STYLE_PLAIN, 2, "The job has not ended. This is its run so far.");
        } else if (fleet->incomplete && fleet->processes > 1 && !fleet->unreadable.count &&
                   !fleet->gave_up.count) {
            screen_put(screen, STYLE_WARNING, "CUT SHORT ");
            screen_wrap(screen, STYLE_PLAIN, 2,
                        "No process exited: the job was killed as a whole, or is still running.");
        }
        return;
    }
    if (fleet->processes == 1 && member->ending != ENDED_OUT_OF_MEMORY)
        return;
    screen_put(screen, STYLE_BAD, "FAILED FIRST%s ",
               fleet->first_failure_is_likely ? " (likely)" : "");
    screen_wrap(screen, STYLE_PLAIN, 2, "%s%s%s: %s, in step %s.", WHO(fleet, member),
                member->host[0] ? " on " : "", member->host, phrase_ending(member).text,
                COUNT(member->last_step));
}

static void text_ranks(struct screen *screen, const char *label, const rank_ranges *ranges,
                       const char *explanation)
{
    if (!ranges->count)
        return;
    char list[MOST_LISTED * sizeof ", 2147483647-2147483647"];
    char *end = list;
    for (size_t i = 0; i < ranges->count && i < MOST_LISTED; i++) {
        end += sprintf(end, "%s%d", i ? ", " : "", ranges->items[i].first);
        if (ranges->items[i].last > ranges->items[i].first)
            end += sprintf(end, "-%d", ranges->items[i].last);
    }
    screen_put(screen, STYLE_WARNING, "%s ", label);
    screen_wrap(screen, STYLE_PLAIN, 2, "rank%s %s%s: %s", strpbrk(list, ",-") ? "s" : "", list,
                ranges->count > MOST_LISTED ? " and more" : "", explanation);
}

static void text_files(struct screen *screen, const char *label, const char *const *paths,
                       size_t count, const char *explanation)
{
    if (!count)
        return;
    AUTO_FREE char *list = xstrdup(basename(paths[0]));
    for (size_t i = 1; i < count && i < MOST_LISTED; i++) {
        AUTO_FREE char *before = list;
        list = xasprintf("%s, %s", before, basename(paths[i]));
    }
    screen_put(screen, STYLE_WARNING, "%s ", label);
    screen_wrap(screen, STYLE_PLAIN, 2, "%s%s: %s", list, count > MOST_LISTED ? " and more" : "",
                explanation);
}

void text_gave_up(struct screen *screen, const struct fleet *fleet)
{
    text_files(screen, "TRACER GAVE UP", fleet->gave_up.items, fleet->gave_up.count,
               "the program went on untraced, so its true peak is unknown.");
}

void text_leftovers(struct screen *screen, const struct fleet *fleet)
{
    text_files(screen, "LEFT OVER", fleet->leftovers.items, fleet->leftovers.count,
               "from an earlier job, and not in this report. Name a file to read it.");
}

static void text_imbalance(struct screen *screen, const struct fleet *fleet)
{
    const struct imbalance *imbalance = &fleet->imbalance;
    if (!imbalance->most)
        return;
    uint64_t most = imbalance->most->allocated;
    uint64_t least = imbalance->least->allocated;
    if (most - least <= least / 100 * BALANCED_WITHIN) {
        screen_put(screen, STYLE_GOOD, "BALANCED ");
        screen_wrap(screen, STYLE_PLAIN, 2, "Peak allocated runs from %s to %s.", SIZE(least),
                    SIZE(most));
        return;
    }
    screen_put(screen, STYLE_WARNING, "IMBALANCE ");
    screen_wrap(screen, STYLE_PLAIN, 2,
                "%s peaks at %s allocated, %.2f times the %s of %s. The median is %s. The largest "
                "difference is in %s: %s.",
                WHO(fleet, imbalance->most), SIZE(most), (double)most / (double)least, SIZE(least),
                WHO(fleet, imbalance->least), SIZE(imbalance->median),
                bucket_name(imbalance->bucket), SIZE(imbalance->bucket_bytes));
}

static void text_shared_gpu(struct screen *screen, const struct fleet *fleet,
                            const struct shared_gpu *gpu)
{
    const struct member *first = gpu->members.items[0];
    screen_put(screen, STYLE_WARNING, "SHARED GPU ");
    screen_wrap(screen, STYLE_PLAIN, 2, "%zu processes use one GPU%s%s; their peaks add up to %s.",
                gpu->members.count, first->host[0] ? " of " : "", first->host, SIZE(gpu->reserved));
    for (size_t i = 0; i < gpu->members.count && i < MOST_LISTED; i++) {
        const struct member *member = gpu->members.items[i];
        screen_line(screen, STYLE_PLAIN, "  %s: %s reserved%s", WHO(fleet, member),
                    SIZE(member->reserved), member->visitor ? ", and works on another GPU" : "");
    }
}

void text_fleet_summary(struct screen *screen, const struct fleet *fleet)
{
    text_first_failure(screen, fleet);
    text_gave_up(screen, fleet);
    text_leftovers(screen, fleet);
    ARRAY_FOREACH (message, &fleet->unreadable) {
        screen_put(screen, STYLE_BAD, "UNREADABLE ");
        screen_wrap(screen, STYLE_PLAIN, 2, "%s", *message);
    }
    if (fleet->processes + fleet->unreadable.count > 1)
        text_ranks(screen, "MISSING", &fleet->missing_ranks,
                   "no trace. A rank that never reached its GPU writes none, and one on another "
                   "host may have written to that host's own disk.");
    text_ranks(screen, "REPEATED", &fleet->repeated_ranks,
               "several traces, from a restart, a child process or another job.");
    text_imbalance(screen, fleet);
    for (size_t i = 0; i < fleet->shared_gpus.count && i < 2; i++)
        text_shared_gpu(screen, fleet, &fleet->shared_gpus.items[i]);
    if (fleet->shared_gpus.count > 2)
        screen_line(screen, STYLE_DIM, "  %zu more shared GPUs are in --json.",
                    fleet->shared_gpus.count - 2);
}

static void text_member(struct screen *screen, const struct fleet *fleet,
                        const struct member *member, struct unit unit)
{
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(member->at_peak, order);
    int style = member == fleet->worst ? STYLE_BOLD : STYLE_PLAIN;
    screen_put(screen, style, member == fleet->worst ? "> " : "  ");
    screen_cell(screen, style, NAME_WIDTH, WHO(fleet, member));
    screen_amount(screen, style, 10, unit, member->allocated);
    screen_amount(screen, style, 10, unit, member->reserved);
    screen_put(screen, style, "%7s", COUNT(member->steps));
    screen_put(screen, STYLE_BUCKET + (int)order[0], "  %-11.10s",
               member->allocated ? bucket_name(order[0]) : "-");
    screen_line(screen, member->ending <= ENDED_NOT_YET ? STYLE_PLAIN : STYLE_BAD, "%s",
                phrase_ending(member).text);
}

static void text_members(struct screen *screen, const struct fleet *fleet)
{
    struct unit unit = unit_for(fleet->worst->reserved);
    screen_heading(screen, "PEAKS, in %-*s%10s%10s%7s  %-11s%s", NAME_WIDTH - 8, unit.name,
                   "allocated", "reserved", "steps", "mostly", "ending");
    screen_newline(screen);
    ARRAY_FOREACH (member, &fleet->by_rank)
        text_member(screen, fleet, *member, unit);
}

/* The worst member's own cases come again with its details, so they take one line here. */
void text_fleet_findings(struct screen *screen, const struct fleet *fleet)
{
    if (!fleet->findings.count)
        return;
    screen_heading(screen, "FINDINGS on all GPUs, by the most bytes at stake on one");
    screen_newline(screen);
    for (size_t i = 0; i < fleet->findings.count && i < MOST_LISTED; i++) {
        const struct common_finding *finding = &fleet->findings.items[i];
        const struct member *member = &fleet->members.items[finding->member];
        struct code_line at = {.short_file = finding->file, .function = "", .line = finding->line};
        screen_put(screen, STYLE_WARNING, "  %s", finding->kind);
        screen_wrap(screen, STYLE_PLAIN, 4, "%s%s: %s%s on %s; %zu of %zu have it.",
                    finding->file[0] ? " at " : "", finding->file[0] ? LINE(&at) : "",
                    SIZE(finding->bytes), finding->estimated ? " (estimated)" : "",
                    WHO(fleet, member), finding->count, fleet->members.count);
        if (member == fleet->worst)
            continue;
        screen_pad(screen, 4);
        screen_wrap(screen, STYLE_PLAIN, 4, "%s %s", finding->summary ?: "", finding->advice ?: "");
        if (finding->paste)
            text_paste(screen, 4, finding->paste);
    }
    if (fleet->findings.count > MOST_LISTED)
        screen_line(screen, STYLE_DIM, "  %zu smaller ones are in --json.",
                    fleet->findings.count - MOST_LISTED);
}

void text_fleet(struct screen *screen, const struct fleet *fleet)
{
    const struct device_report *worst = fleet_worst_device(fleet);
    if (!worst || !fleet_is_many(fleet) || (worst->request->why && fleet->processes == 1)) {
        text_leftovers(screen, fleet);
        text_report(screen, fleet->worst_report);
        return;
    }
    screen_line(screen, STYLE_BOLD, "JOB of %s process%s%s", COUNT(fleet->processes),
                fleet->processes == 1 ? "" : "es", fleet->simulated ? ", SIMULATED" : "");
    text_fleet_summary(screen, fleet);
    bool table_leads = fleet->members.count <= MOST_LEADING_ROWS;
    if (table_leads)
        text_members(screen, fleet);
    text_fleet_findings(screen, fleet);

    screen_heading(screen, "IN DETAIL: %s", WHO(fleet, fleet->worst));
    screen_line(screen, STYLE_DIM, " (%s chooses another)",
                fleet->processes == 1     ? "--device"
                : fleet->worst->rank >= 0 ? "--rank"
                                          : "naming its file");
    text_run(screen, fleet->worst_report);
    text_device(screen, worst);
    if (!table_leads)
        text_members(screen, fleet);
}
