/* The verdict that leads the report of a run that died, and a word on failures it survived. */
#include <limits.h>

#include "report/analysis/advice/advice.h"
#include "report/analysis/advice/plan.h"
#include "report/analysis/cache/cache.h"
#include "report/read/shape_text.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define FIX_INDENT 5
#define BAR_WIDTH 40
#define LINES_SHOWN 4
#define NEEDS_SHOWN 3
#define NEED_SHARE 50
#define SMALLEST_SHARE 1000

static void text_request(struct screen *screen, const struct device_report *device,
                         const struct failure *failure)
{
    const struct account *account = &failure->account;
    AUTO_FREE char *shape = device->catalog->shapes.items[failure->shape].rank >= 0
                                ? xasprintf(" for %s", SHAPE(device->catalog, failure->shape))
                                : xstrdup("");
    AUTO_FREE char *reason = NULL;
    if (failure->need && failure->fatal && failure->lacking)
        reason = xasprintf("%s was live", SIZE(failure->live));
    else if (failure->shortfall)
        reason =
            xasprintf("with no cache at all it would still be %s short", SIZE(failure->shortfall));
    else if (failure->in_library && failure->device)
        reason = xasprintf("%s was free, and PyTorch had %s cached", SIZE(failure->free),
                           SIZE(failure->cached));
    else
        reason = xasprintf("%s was cached, but its largest usable piece was %s",
                           SIZE(failure->cached), SIZE(account->largest_free));
    screen_pad(screen, 2);
    if (failure->is_waking)
        screen_wrap(screen, STYLE_PLAIN, 2,
                    "A pool could not wake: %s were still asleep, with %s free.",
                    SIZE(failure->asleep), SIZE(failure->free));
    else if (failure->in_library)
        screen_wrap(
            screen, STYLE_PLAIN, 2, "%s asked CUDA itself, outside the allocator, for %s; %s.",
            *failure->library ? failure->library : "A library", SIZE(failure->bytes), reason);
    else
        screen_wrap(screen, STYLE_PLAIN, 2, "Asked for %s%s; %s.", SIZE(failure->bytes), shape,
                    reason);
    text_location(screen, 2, &failure->location);
}

static void text_need(struct screen *screen, const struct device_report *device)
{
    const struct failure *failure = device->cache->fatal;
    const struct need *need = failure->need;
    if (!need)
        return;
    AUTO_FREE char *room =
        failure->device ? xasprintf(", and has room for %s", SIZE(failure->room)) : xstrdup("");
    const char *how = need->is_lower_bound ? "at least" : "about";
    screen_pad(screen, 2);
    if (device->need_once_cured) {
        screen_wrap(screen, STYLE_BOLD, 2, "Without that, this job needs %s %s%s.", how,
                    SIZE(device->need_once_cured), room);
        return;
    }
    screen_wrap(screen, STYLE_BOLD, 2, "This job needs %s %s%s.", how, SIZE(need->bytes), room);
    screen_pad(screen, 2);
    screen_wrap(
        screen, STYLE_DIM, 2, "%s%s", need->basis,
        need->is_lower_bound && device->info->framework->has_advice
            ? " `vramtrace run --simulate h200 --memory 4096GiB` shows all of it, with no GPU."
            : "");
    if (!failure->rest_of_step)
        return;
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(need->buckets, order);
    screen_pad(screen, 2);
    for (int i = 0; i < NEEDS_SHOWN && need->buckets[order[i]] > need->bytes / NEED_SHARE; i++) {
        screen_put(screen, STYLE_PLAIN, "%s%s ",
                   i ? ", " : "Of that: ", SIZE(need->buckets[order[i]]));
        screen_put(screen, STYLE_BUCKET + (int)order[i], "%s", bucket_name(order[i]));
    }
    screen_line(screen, STYLE_PLAIN, ".");
}

static void text_setting(struct screen *screen, const struct cache_report *cache)
{
    const struct what_if *what_if = &cache->what_if;
    const struct failure *failure = cache->fatal;
    uint64_t room = what_if->best->outcome.room_after;
    text_paste(screen, FIX_INDENT, what_if->paste);
    screen_pad(screen, FIX_INDENT);
    if (failure->need && !failure->need->is_lower_bound)
        screen_wrap(screen, STYLE_PLAIN, FIX_INDENT,
                    "Replayed: this request fits, and the rest of the step leaves about %s.",
                    SIZE(room - failure->rest_of_step));
    else
        screen_wrap(screen, STYLE_PLAIN, FIX_INDENT, "Replayed: this request fits with %s spare.%s",
                    SIZE(room), failure->need ? "" : " What came next may need more.");
    if (what_if->warning) {
        screen_pad(screen, FIX_INDENT);
        screen_wrap(screen, STYLE_WARNING, FIX_INDENT, "%s", what_if->warning);
    }
    if (what_if->why_estimated) {
        screen_pad(screen, FIX_INDENT);
        screen_wrap(screen, STYLE_DIM, FIX_INDENT, "An estimate: %s.", what_if->why_estimated);
    }
}

/* Where the job is simply too large. */
static bool plan_is_the_fix(const struct device_report *device)
{
    enum cause cause = device->cache->fatal->cause;
    return !device->culprit && !device->cache->what_if.best && device->plan &&
           device->plan->remedies.count && (cause == CAUSE_TENSORS || cause == CAUSE_FULL);
}

static void text_fix(struct screen *screen, const struct device_report *device)
{
    const struct cache_report *cache = device->cache;
    const struct finding *culprit = device->culprit;
    screen_newline(screen);
    screen_put(screen, STYLE_GOOD, "FIX  ");
    if (!culprit && cache->what_if.best) {
        text_setting(screen, cache);
        return;
    }
    screen_wrap(screen, STYLE_PLAIN, FIX_INDENT, "%s%s",
                culprit && culprit->advice ? culprit->advice : cache->failure_advice,
                !culprit && cache->what_if.none_helps
                    ? " None of the usual allocator settings helps."
                    : "");
    if (culprit && culprit->paste)
        text_paste(screen, FIX_INDENT, culprit->paste);
}

static void text_whole_gpu(struct screen *screen, const struct device_report *device,
                           const struct failure *failure)
{
    if (!failure->device)
        return;
    struct unit unit = unit_for(failure->device);
    const struct {
        const char *name;
        uint64_t bytes;
    } terms[] = {{"live", failure->live},
                 {"cached", failure->cached},
                 {"outside", failure->outside},
                 {"free", failure->free}};
    screen_heading(screen, "%s %.*f %s", device->info->total_bytes ? "GPU" : "IN REACH",
                   unit.decimals, (double)failure->device / unit.bytes, unit.name);
    for (size_t i = 0; i < COUNT_OF(terms); i++)
        screen_put(screen, STYLE_PLAIN, " %c %.*f %s", i ? '+' : '=', unit.decimals,
                   (double)terms[i].bytes / unit.bytes, terms[i].name);
    screen_newline(screen);
    if (failure->asleep)
        screen_line(screen, STYLE_PLAIN, "  %s more is asleep.", SIZE(failure->asleep));
    if (failure->allowed)
        screen_line(screen, STYLE_PLAIN, "  The memory fraction allows the allocator %s.",
                    SIZE(failure->allowed));
}

static void text_live(struct screen *screen, const struct account *account)
{
    const struct level_mark *mark = &account->mark;
    if (!mark->allocated)
        return;
    struct unit unit = unit_for(mark->allocated);
    enum bucket order[BUCKET_COUNT];
    buckets_by_size(mark->buckets, order);
    screen_heading(screen, "%-25s%8s", "LIVE AT THE FAILURE", unit.name);
    screen_newline(screen);
    for (int i = 0; i < BUCKET_COUNT && mark->buckets[order[i]] > mark->allocated / SMALLEST_SHARE;
         i++) {
        int style = STYLE_BUCKET + (int)order[i];
        screen_put(screen, style, "  %-23s", bucket_name(order[i]));
        screen_amount(screen, STYLE_PLAIN, 8, unit, mark->buckets[order[i]]);
        if (mark->buckets[order[i]] >= mark->buckets[order[0]] / BAR_WIDTH) {
            screen_put(screen, STYLE_PLAIN, " ");
            screen_bar(screen, style, BAR_WIDTH, mark->buckets[order[i]], mark->buckets[order[0]]);
        }
        screen_newline(screen);
    }
    screen_line(screen, STYLE_BOLD, "MADE BY");
    text_site_rows(screen, &account->lines[PART_LIVE], LINES_SHOWN, unit);
}

static void text_survived(struct screen *screen, const struct device_report *device)
{
    const struct cache_report *cache = device->cache;
    uint64_t count = cache->failure_count - (cache->fatal != NULL);
    if (!count)
        return;
    if (cache->fatal) {
        screen_line(screen, STYLE_DIM, "  Before this, the program caught %s failed request%s.",
                    COUNT(count), PLURAL(count));
        return;
    }
    const struct failure *last = &cache->failures.items[cache->failures.count - 1];
    screen_heading(screen, "%s", last->went_on ? "SURVIVED" : "CAUGHT");
    screen_wrap(screen, STYLE_PLAIN, 2,
                " The program caught %s failed request%s on GPU %d and %s. %s in %s:", COUNT(count),
                PLURAL(count), device->info->index,
                last->went_on ? "went on" : "survived, but did no more work there",
                count == 1 ? "It was" : "The last was", WHEN(&last->account.mark));
    text_request(screen, device, last);
    if (cache->what_if.rescue)
        screen_line(screen, STYLE_PLAIN, "  Replayed: this request fits under %s.",
                    cache->what_if.rescue->setting);
    if (!last->went_on)
        text_live(screen, &last->account);
}

void text_verdict(struct screen *screen, const struct device_report *device, int plan_lines)
{
    const struct failure *failure = device->cache->fatal;
    const struct finding *culprit = device->culprit;
    screen_newline(screen);
    screen_put(screen, STYLE_BAD, "OUT OF MEMORY%s%s: ", culprit ? " from " : "",
               culprit ? culprit->kind : cause_phrase(failure->cause));
    screen_wrap(screen, STYLE_BOLD, 2, "GPU %d%s%s", device->info->index,
                device->model.steps ? ", " : "",
                device->model.steps ? WHEN(&failure->account.mark) : "");
    if (culprit) {
        screen_pad(screen, 2);
        screen_put(screen, STYLE_BOLD, "%s%s: ", SIZE(culprit->bytes),
                   culprit->estimated ? " (estimated)" : "");
        screen_wrap(screen, STYLE_PLAIN, 2, "%s", culprit->summary ?: "");
        text_holder(screen, 2, &culprit->holder);
        if (culprit->location.at.line != failure->location.at.line ||
            culprit->location.at.file != failure->location.at.file)
            text_location(screen, 2, &culprit->location);
    }
    text_need(screen, device);
    text_request(screen, device, failure);
    text_survived(screen, device);
    if (!plan_is_the_fix(device))
        text_fix(screen, device);
    if (plan_is_the_fix(device) || device->request->target.bytes)
        text_plan(screen, device, plan_lines);
}

/* The change that most people try first, where the plan has chosen others. */
static void text_smaller_batch(struct screen *screen, const struct device_report *device)
{
    const struct remedy *remedy = device->advice ? device->advice->smaller_batch : NULL;
    if (!remedy)
        return;
    screen_pad(screen, 2);
    screen_wrap(screen, STYLE_PLAIN, 2, "Or %s, which alone peaks at about %s: %s", remedy->title,
                SIZE(remedy->peak), remedy->words);
}

void text_oom(struct screen *screen, const struct device_report *device)
{
    const struct failure *failure = device->cache->fatal;
    if (!failure) {
        text_survived(screen, device);
        return;
    }
    text_verdict(screen, device, INT_MAX);
    /* A setting that lets the step through is all that a plan would come to. */
    if (!plan_is_the_fix(device) && !device->request->target.bytes && !device->cache->what_if.best)
        text_plan(screen, device, INT_MAX);
    if (!device->request->target.bytes)
        text_smaller_batch(screen, device);
    text_whole_gpu(screen, device, failure);
    /* Otherwise the tables of the peak, which follow, hold much the same bytes. */
    if (!failure->is_near_peak)
        text_live(screen, &failure->account);
}
