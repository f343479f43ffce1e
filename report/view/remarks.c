#include "report/view/remarks.h"

#include <string.h>

#include "report/analysis/runs/sharing.h"
#include "report/base/size.h"

#define MOST_LISTED 8

SCREEN_FORMAT(5)
static void remark(remark_list *remarks, int style, int indent, const char *label,
                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *ARRAY_PUSH(remarks) = (struct remark){style, indent, label, xvasprintf(format, arguments)};
    va_end(arguments);
}

void remarks_free(remark_list *remarks)
{
    ARRAY_FOREACH (each, remarks)
        free(each->text);
    ARRAY_FREE(remarks);
}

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

struct phrase phrase_ending(const struct member *member)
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

static void remark_on_first_failure(remark_list *remarks, const struct fleet *fleet)
{
    const struct member *member = fleet->first_failure;
    if (!member) {
        if (fleet->processes > 1 && fleet->running) {
            remark(remarks, STYLE_WARNING, 0, "RUNNING ",
                   "The job has not ended. This is its run so far.");
        } else if (fleet->incomplete && fleet->processes > 1 && !fleet->unreadable.count &&
                   !fleet->gave_up.count) {
            remark(remarks, STYLE_WARNING, 0, "CUT SHORT ",
                   "No process exited: the job was killed as a whole, or is still running.");
        }
        return;
    }
    if (fleet->processes == 1 && member->ending != ENDED_OUT_OF_MEMORY)
        return;
    remark(remarks, STYLE_BAD, 0,
           fleet->first_failure_is_likely ? "FAILED FIRST (likely) " : "FAILED FIRST ",
           "%s%s%s: %s, in step %s.", WHO(fleet, member), member->host[0] ? " on " : "",
           member->host, phrase_ending(member).text, COUNT(member->last_step));
}

static void remark_on_ranks(remark_list *remarks, const char *label, const rank_ranges *ranges,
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
    remark(remarks, STYLE_WARNING, 0, label, "rank%s %s%s: %s", strpbrk(list, ",-") ? "s" : "",
           list, ranges->count > MOST_LISTED ? " and more" : "", explanation);
}

static void remark_on_files(remark_list *remarks, const char *label, const char *const *paths,
                            size_t count, const char *explanation)
{
    if (!count)
        return;
    AUTO_FREE char *list = xstrdup(basename(paths[0]));
    for (size_t i = 1; i < count && i < MOST_LISTED; i++) {
        AUTO_FREE char *before = list;
        list = xasprintf("%s, %s", before, basename(paths[i]));
    }
    remark(remarks, STYLE_WARNING, 0, label, "%s%s: %s", list,
           count > MOST_LISTED ? " and more" : "", explanation);
}

void remark_on_gave_up(remark_list *remarks, const struct fleet *fleet)
{
    remark_on_files(remarks, "TRACER GAVE UP ", fleet->gave_up.items, fleet->gave_up.count,
                    "the program went on untraced, so its true peak is unknown.");
}

void remark_on_leftovers(remark_list *remarks, const struct fleet *fleet)
{
    remark_on_files(remarks, "LEFT OVER ", fleet->leftovers.items, fleet->leftovers.count,
                    "from an earlier job, and not in this report. Name a file to read it.");
}

static void remark_on_imbalance(remark_list *remarks, const struct fleet *fleet)
{
    const struct imbalance *imbalance = &fleet->imbalance;
    if (!imbalance->most || imbalance->is_on_one_gpu)
        return;
    uint64_t most = imbalance->most->allocated;
    uint64_t least = imbalance->least->allocated;
    if (imbalance->is_slight) {
        remark(remarks, STYLE_GOOD, 0, "BALANCED ", "Peak allocated runs from %s to %s.",
               SIZE(least), SIZE(most));
        return;
    }
    remark(remarks, STYLE_WARNING, 0, "IMBALANCE ",
           "%s peaks at %s allocated, %.2f times the %s of %s. The median is %s. The largest "
           "difference is in %s: %s.",
           WHO(fleet, imbalance->most), SIZE(most), (double)most / (double)least, SIZE(least),
           WHO(fleet, imbalance->least), SIZE(imbalance->median), bucket_name(imbalance->bucket),
           SIZE(imbalance->bucket_bytes));
}

static void remark_on_obstacle(remark_list *remarks, const struct fleet *fleet)
{
    const struct sharing *sharing = fleet->sharing;
    const struct member *failed = sharing->failed->member;
    const struct sharer *obstacle = sharing->obstacle;
    if (!sharing->was_only_cache) {
        remark(remarks, STYLE_WARNING, 0, "SHARED GPU ",
               "When %s ran out, the others held:", WHO(fleet, failed));
        return;
    }
    remark(remarks, STYLE_BAD, 0, "SHARED GPU ",
           "The idle cache of %s, %s, kept %s from %s. It lacked %s.", WHO(fleet, obstacle->member),
           SIZE(obstacle->releasable), WHO(fleet, failed),
           failed->failure.was_waking ? "waking" : "getting its request",
           SIZE(failed->failure.lacked));
}

static void remark_on_holdings(remark_list *remarks, const struct fleet *fleet)
{
    const struct sharing *sharing = fleet->sharing;
    remark_on_obstacle(remarks, fleet);
    ARRAY_FOREACH (sharer, &sharing->sharers) {
        const struct footprint *held = &sharer->held;
        if (sharer != sharing->failed && footprint_total(held))
            remark(
                remarks, STYLE_PLAIN, 2, "",
                "%s: %s in tensors, %s of cache (%s of it releasable), %s outside the allocator.",
                WHO(fleet, sharer->member), SIZE(held->tensors), SIZE(held->cache),
                SIZE(sharer->releasable), SIZE(held->outside));
    }
    const struct sharer *obstacle = sharing->obstacle;
    const struct code_line *at = &obstacle->last_work.at;
    if (sharing->was_only_cache && at->line)
        remark(remarks, STYLE_GOOD, 2, "FIX ",
               "Call torch.cuda.empty_cache() after %s%s%s, which was the last to allocate, %.1f s "
               "before.",
               LINE(at), at->text[0] ? "  " : "", at->text, (double)obstacle->idle_ns / 1e9);
}

static void remark_on_shared_gpu(remark_list *remarks, const struct fleet *fleet,
                                 const struct shared_gpu *gpu)
{
    const struct sharing *sharing =
        fleet->sharing && fleet->sharing->gpu == gpu ? fleet->sharing : NULL;
    if (sharing && sharing->obstacle)
        return;
    const struct member *first = gpu->members.items[0];
    remark(remarks, STYLE_WARNING, 0, "SHARED GPU ", "%zu processes use one GPU%s%s; %s %s.",
           gpu->members.count, first->host[0] ? " of " : "", first->host,
           sharing ? "at once they took at most about" : "their peaks add up to",
           SIZE(sharing ? sharing->peak : gpu->reserved));
    for (size_t i = 0; i < gpu->members.count && i < MOST_LISTED; i++) {
        const struct member *member = gpu->members.items[i];
        remark(remarks, STYLE_PLAIN, 2, "", "%s: %s reserved%s", WHO(fleet, member),
               SIZE(member->reserved), member->visitor ? ", and works on another GPU" : "");
    }
}

void remark_on_job(remark_list *remarks, const struct fleet *fleet)
{
    remark_on_first_failure(remarks, fleet);
    if (fleet->sharing && fleet->sharing->obstacle)
        remark_on_holdings(remarks, fleet);
    remark_on_gave_up(remarks, fleet);
    remark_on_leftovers(remarks, fleet);
    ARRAY_FOREACH (message, &fleet->unreadable) {
        remark(remarks, STYLE_BAD, 0, "UNREADABLE ", "%s", *message);
    }
    if (fleet->processes + fleet->unreadable.count > 1)
        remark_on_ranks(
            remarks, "MISSING ", &fleet->missing_ranks,
            "no trace. A rank that never reached its GPU writes none, and one on another "
            "host may have written to that host's own disk.");
    remark_on_ranks(remarks, "REPEATED ", &fleet->repeated_ranks,
                    "several traces, from a restart, a child process or another job.");
    remark_on_imbalance(remarks, fleet);
    for (size_t i = 0; i < fleet->shared_gpus.count && i < 2; i++)
        remark_on_shared_gpu(remarks, fleet, &fleet->shared_gpus.items[i]);
    if (fleet->shared_gpus.count > 2)
        remark(remarks, STYLE_DIM, 2, "", "%zu more shared GPUs are in --json.",
               fleet->shared_gpus.count - 2);
}

/* The worst member's own cases come again with its details, so they take one line here. */
void remark_on_findings(remark_list *remarks, const struct fleet *fleet)
{

    for (size_t i = 0; i < fleet->findings.count && i < MOST_LISTED; i++) {
        const struct common_finding *finding = &fleet->findings.items[i];
        const struct member *member = &fleet->members.items[finding->member];
        struct code_line at = {.short_file = finding->file, .function = "", .line = finding->line};
        remark(remarks, STYLE_WARNING, 2, finding->kind, "%s%s: %s%s on %s; %zu of %zu have it.",
               finding->file[0] ? " at " : "", finding->file[0] ? LINE(&at) : "",
               SIZE(finding->bytes), finding->estimated ? " (estimated)" : "", WHO(fleet, member),
               finding->count, fleet->members.count);
        if (member == fleet->worst)
            continue;
        remark(remarks, STYLE_PLAIN, 4, "", "%s %s", finding->summary ?: "", finding->advice ?: "");
        if (finding->paste)
            remark(remarks, STYLE_CODE, 4, "", "%s", finding->paste);
    }
    if (fleet->findings.count > MOST_LISTED)
        remark(remarks, STYLE_DIM, 2, "", "%zu smaller ones are in --json.",
               fleet->findings.count - MOST_LISTED);
}
