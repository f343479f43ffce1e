/* Bloat: what the reserved bytes are doing, and what other settings would make of them. */
#include "report/analysis/cache/cache.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define LABEL_WIDTH 30
#define AMOUNT_WIDTH 9
#define SETTING_WIDTH 37
#define MOST_COLUMNS 3

static const struct {
    enum part part;
    const char *label;
} rows[] = {
    {PART_LIVE, "live tensors"},
    {PART_ROUNDING, "rounding"},
    {PART_PINNED, "gaps that live blocks pin"},
    {PART_EMPTY, "wholly free segments"},
    {PART_OTHER_STREAM, "cached on other streams"},
    {PART_PENDING, "frees still pending"},
    {PART_GRAPH_POOLS, "free in graph pools"},
};

struct columns {
    const char *titles[MOST_COLUMNS];
    const struct account *accounts[MOST_COLUMNS];
    size_t count;
    struct unit unit;
    bool is_pool; /* taken ahead of need, so that what is free in it was not cached */
};

static void add_column(struct columns *columns, const char *title, const struct account *account)
{
    if (!account->reached)
        return;
    columns->titles[columns->count] = title;
    columns->accounts[columns->count++] = account;
}

/* The line is that of the first column in which the part has any bytes. */
static void text_part(struct screen *screen, const struct columns *columns, size_t row)
{
    enum part part = rows[row].part;
    const struct account *first = NULL;
    for (size_t i = columns->count; i--;)
        first = columns->accounts[i]->parts[part] ? columns->accounts[i] : first;
    if (!first)
        return;
    screen_put(screen, STYLE_PLAIN, "  %-*s", LABEL_WIDTH - 2, rows[row].label);
    for (size_t i = 0; i < columns->count; i++)
        screen_amount(screen, STYLE_PLAIN, AMOUNT_WIDTH, columns->unit,
                      columns->accounts[i]->parts[part]);
    const site_list *lines = &first->lines[part];
    if (part != PART_LIVE && lines->count && lines->items[0].at.line) {
        int room = screen->width - screen->column - 2,
            width = screen_width_of(LINE(&lines->items[0].at));
        screen_pad(screen, screen->column + 2);
        screen_cell(screen, STYLE_PLAIN, width < room ? width : room, LINE(&lines->items[0].at));
    }
    screen_newline(screen);
}

static void text_accounts(struct screen *screen, const struct device_report *device)
{
    const struct cache_report *cache = device->cache;
    struct columns columns = {.unit = unit_for(cache->at_peak.mark.reserved)};
    if (cache->failures.count)
        add_column(&columns, "failure", &cache->failures.items[cache->failures.count - 1].account);
    add_column(&columns, "peak", &cache->at_peak);
    add_column(&columns, device->model.steps ? "step end" : "end", &cache->at_step_end);

    columns.is_pool = device->xla;
    screen_heading(screen, "%s, in %-*s", columns.is_pool ? "RESERVED IN POOL" : "BLOAT: RESERVED",
                   LABEL_WIDTH - 20 - columns.is_pool, columns.unit.name);
    for (size_t i = 0; i < columns.count; i++)
        screen_put(screen, STYLE_BOLD, "%*s", AMOUNT_WIDTH, columns.titles[i]);
    screen_line(screen, STYLE_BOLD, "  mostly from");
    for (size_t row = 0; row < COUNT_OF(rows); row++)
        if (!columns.is_pool || rows[row].part == PART_LIVE || rows[row].part == PART_ROUNDING)
            text_part(screen, &columns, row);
    for (int total = 0; total < 2; total++) {
        screen_put(screen, STYLE_BOLD, "  %-*s", LABEL_WIDTH - 2,
                   !total            ? "reserved"
                   : columns.is_pool ? "unused part of the pool"
                                     : "reserved minus allocated");
        for (size_t i = 0; i < columns.count; i++)
            screen_amount(screen, STYLE_BOLD, AMOUNT_WIDTH, columns.unit,
                          total ? columns.accounts[i]->cached : columns.accounts[i]->mark.reserved);
        screen_newline(screen);
    }
    if (cache->at_peak.mark.allocated != device->model.totals.allocated.bytes)
        screen_line(screen, STYLE_DIM, "  This peak is that of reserved memory, in %s.",
                    WHEN(&cache->at_peak.mark));
    if (cache->at_peak.map.stray_bytes)
        screen_line(screen, STYLE_WARNING, "  Left out: %s of blocks in no known segment.",
                    SIZE(cache->at_peak.map.stray_bytes));
}

static void text_remark(struct screen *screen, const struct cache_report *cache,
                        const struct prediction *prediction)
{
    const struct replay_outcome *outcome = &prediction->outcome;
    if (outcome->stopped)
        screen_put(screen, STYLE_BAD, "  runs out%s", cache->fatal ? " sooner" : "");
    else if (cache->fatal && outcome->last_failure_passes)
        screen_put(screen, STYLE_GOOD, "  request fits");
    else if (cache->fatal)
        screen_put(screen, STYLE_PLAIN, "  request fails");
    else if (outcome->flushes)
        screen_put(screen, STYLE_WARNING, "  %s flush%s", COUNT(outcome->flushes),
                   outcome->flushes == 1 ? "" : "es");
}

static void text_prediction(struct screen *screen, const struct cache_report *cache,
                            const struct prediction *prediction, struct unit unit)
{
    const struct what_if *what_if = &cache->what_if;
    bool recorded = prediction == &what_if->recorded;
    int style = prediction == what_if->best ? STYLE_GOOD : STYLE_PLAIN;
    screen_pad(screen, 2);
    AUTO_FREE char *label = xasprintf("%s%s", recorded ? "as run: " : "",
                                      *prediction->setting ? prediction->setting : "the defaults");
    if (screen_width_of(label) > SETTING_WIDTH - 2)
        screen_wrap(screen, style, 4, "%s", label);
    else
        screen_put(screen, style, "%s", label);
    screen_pad(screen, SETTING_WIDTH);
    screen_amount(screen, style, AMOUNT_WIDTH, unit, prediction->outcome.peak_reserved);
    if (!recorded && !prediction->outcome.stopped)
        screen_difference(screen, AMOUNT_WIDTH, unit, prediction->outcome.peak_reserved,
                          what_if->recorded.outcome.peak_reserved);
    if (what_if->recorded.smallest_memory || cache->fatal || prediction->outcome.stopped ||
        prediction->outcome.flushes)
        screen_pad(screen, SETTING_WIDTH + 2 * AMOUNT_WIDTH);
    if (prediction->smallest_memory)
        screen_amount(screen, STYLE_PLAIN, AMOUNT_WIDTH, unit, prediction->smallest_memory);
    else if (what_if->recorded.smallest_memory)
        screen_put(screen, STYLE_DIM, "%*s", AMOUNT_WIDTH, "-");
    text_remark(screen, cache, prediction);
    screen_newline(screen);
    if (prediction->caveat)
        screen_line(screen, STYLE_WARNING, "    Note: %s.", prediction->caveat);
}

static void text_check(struct screen *screen, const struct what_if *what_if)
{
    const struct replay_outcome *check = &what_if->check;
    screen_pad(screen, 2);
    if (check->stopped)
        screen_wrap(screen, STYLE_WARNING, 2,
                    "The allocator model did not predict this run: it went wrong after %s of %s "
                    "addresses.",
                    COUNT(check->allocations), COUNT(what_if->allocations));
    else
        screen_wrap(screen, STYLE_DIM, 2, "The model predicted all %s addresses and %s segments%s.",
                    COUNT(check->allocations), COUNT(check->segments),
                    check->allocations < what_if->allocations ? " before the gap" : "");
    if (what_if->why_estimated)
        screen_line(screen, STYLE_WARNING, "  These are estimates: %s.", what_if->why_estimated);
}

static void text_what_if(struct screen *screen, const struct cache_report *cache)
{
    const struct what_if *what_if = &cache->what_if;
    struct unit unit = unit_for(what_if->recorded.outcome.peak_reserved);
    screen_heading(screen, "WHAT IF, replayed, in %-*s%*s%*s", SETTING_WIDTH - 22, unit.name,
                   AMOUNT_WIDTH, "reserved", AMOUNT_WIDTH, "diff");
    if (what_if->recorded.smallest_memory)
        screen_put(screen, STYLE_BOLD, "%*s", AMOUNT_WIDTH, "fits in");
    screen_newline(screen);
    text_prediction(screen, cache, &what_if->recorded, unit);
    ARRAY_FOREACH (prediction, &what_if->predictions)
        text_prediction(screen, cache, prediction, unit);
    if (what_if->recorded.smallest_memory) {
        AUTO_FREE char *outside = what_if->outside
                                      ? xasprintf("with %s", SIZE(what_if->outside))
                                      : xstrdup("leaving out the context and all else");
        screen_pad(screen, 2);
        screen_wrap(screen, STYLE_DIM, 2,
                    "\"Fits in\" is the smallest GPU memory%s, %s outside the allocator.",
                    cache->fatal ? " that gets past the failed request" : "", outside);
    }
    text_check(screen, what_if);
    if (cache->fatal || !what_if->best)
        return;
    screen_put(screen, STYLE_GOOD, "  TRY ");
    text_paste(screen, 6, what_if->paste);
    if (what_if->warning) {
        screen_pad(screen, 6);
        screen_wrap(screen, STYLE_WARNING, 6, "%s", what_if->warning);
    }
}

void text_cache(struct screen *screen, const struct device_report *device)
{
    const struct cache_report *cache = device->cache;
    if (cache->at_peak.mark.reserved)
        text_accounts(screen, device);
    if (!cache->what_if.why_not) {
        if (cache->at_peak.reached || device->request->what_if_count)
            text_what_if(screen, cache);
    } else if (device->info->framework->has_replay || device->request->what_if_count) {
        screen_heading(screen, "WHAT IF ");
        screen_wrap(screen, STYLE_PLAIN, 2, "The run cannot be replayed: %s.",
                    cache->what_if.why_not);
    }
}
