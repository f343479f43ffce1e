#include "report/analysis/runs/charts.h"

#include "report/analysis/cache/cache.h"

#define MOST_DETAIL 8000
#define LEAST_DETAIL 250
#define SOURCES_PER_ROW 20

static void free_pictures(struct charts *charts)
{
    flame_deinit(&charts->flame);
    for (int i = 0; i < MAP_COUNT; i++)
        thinned_map_deinit(&charts->maps[i]);
}

static void take_pictures(struct charts *charts)
{
    size_t nodes = 2 * charts->detail;
    charts->flame = flame_of(charts->device, FRAME_NATIVE, nodes);
    /* With too many nodes, whole Python stacks are worth more than some native ones. */
    if (charts->flame.nodes.count >= nodes) {
        flame_deinit(&charts->flame);
        charts->flame = flame_of(charts->device, FRAME_PYTHON, nodes);
    }
    const struct cache_report *cache = charts->device->cache;
    const struct account *accounts[MAP_COUNT] = {
        cache->failures.count ? &cache->failures.items[cache->failures.count - 1].account : NULL,
        &cache->at_peak, &cache->at_step_end};
    for (int i = 0; i < MAP_COUNT; i++)
        if ((charts->has_map[i] = accounts[i] && accounts[i]->reached))
            charts->maps[i] = thinned_map_of(&accounts[i]->map, charts->detail);
}

struct charts charts_of(const struct device_report *device, size_t sharers)
{
    struct charts charts = {device, .detail = MAX(MOST_DETAIL / sharers, LEAST_DETAIL)};
    charts.timeline = timeline_with_close_ups(device, charts.detail);
    timeline_add_sources(&charts.timeline, device, SOURCES_PER_ROW);
    take_pictures(&charts);
    return charts;
}

bool charts_thin(struct charts *charts)
{
    if (charts->detail <= LEAST_DETAIL)
        return false;
    charts->detail = MAX(charts->detail / 2, LEAST_DETAIL);
    if (charts->timeline.rows.count > charts->detail)
        timeline_halve(&charts->timeline);
    free_pictures(charts);
    take_pictures(charts);
    return true;
}

void charts_deinit(struct charts *charts)
{
    timeline_deinit(&charts->timeline);
    free_pictures(charts);
}
