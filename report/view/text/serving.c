/* The KV cache, with the stages of generation or with a server's budget. */
#include "report/analysis/serving/serving.h"
#include "report/base/size.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define LABEL_COLUMNS 24
#define AMOUNT_COLUMNS 9

static void text_stage(struct screen *screen, enum stage stage, const struct stage_usage *usage)
{
    if (!usage->passes)
        return;
    screen_put(screen, STYLE_PLAIN, "  %-9s peaks at %s", stage_name(stage), SIZE(usage->peak));
    if (usage->theory)
        screen_put(screen, STYLE_PLAIN, ", theory %s", SIZE(usage->theory));
    screen_line(screen, STYLE_DIM, "; %s pass%s, up to %s token%s", COUNT(usage->passes),
                usage->passes == 1 ? "" : "es", COUNT(usage->most_tokens),
                PLURAL(usage->most_tokens));
}

static void budget_row(struct screen *screen, struct unit unit, const char *label, uint64_t bytes)
{
    screen_put(screen, STYLE_PLAIN, "  %-*s", LABEL_COLUMNS, label);
    screen_amount(screen, STYLE_PLAIN, AMOUNT_COLUMNS, unit, bytes);
    screen_line(screen, STYLE_DIM, " %s", unit.name);
}

static void text_budget(struct screen *screen, const struct budget *budget, uint64_t total)
{
    static const char *const labels[BUDGET_PART_COUNT] = {"weights", "KV cache", "CUDA graphs",
                                                          "largest transient", "the rest"};
    struct unit unit = unit_for(total);
    for (int part = 0; part < BUDGET_PART_COUNT; part++)
        budget_row(screen, unit, labels[part], budget->parts[part]);
    budget_row(screen, unit, "free, or only cached", budget->spare);
    if (!budget->utilization)
        return;
    screen_put(screen, STYLE_PLAIN, "  gpu_memory_utilization is %.3g", budget->utilization);
    if (!budget->has_traffic)
        screen_put(screen, STYLE_PLAIN, "; no request was served");
    else if (budget->safe && !budget->is_upper_bound)
        screen_put(screen, STYLE_PLAIN, "; by replay, %.2f is safe for this traffic", budget->safe);
    screen_line(screen, STYLE_PLAIN, ".");
}

void text_serving(struct screen *screen, const struct device_report *device)
{
    const struct serving *serving = device->serving;
    if (!serving)
        return;
    const struct kv_cache *cache = &serving->cache;
    screen_heading(screen, "KV CACHE %s", SIZE(cache->bytes));
    if (cache->tokens)
        screen_put(screen, STYLE_PLAIN, ": %s tokens, at %s a token", COUNT(cache->tokens),
                   SIZE(cache->bytes_per_token));
    screen_newline(screen);
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        text_stage(screen, stage, &serving->stages[stage]);
    if (cache->most_tokens)
        screen_line(screen, STYLE_PLAIN, "  While decoding, this GPU has room for about %s tokens.",
                    COUNT(cache->most_tokens));
    if (serving->budget)
        text_budget(screen, serving->budget, device->info->total_bytes);
}
