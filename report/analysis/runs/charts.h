/* What the page draws of one device, in as much detail as it has room for. */
#pragma once

#include "report/analysis/cache/thinned_map.h"
#include "report/analysis/usage/flame.h"
#include "report/analysis/usage/timeline.h"

enum {
    MAP_AT_FAILURE,
    MAP_AT_PEAK,
    MAP_AT_STEP_END,
    MAP_COUNT
};

struct charts {
    const struct device_report *device;
    size_t detail; /* about the most rows, or pieces of a map */
    struct timeline timeline;
    struct flame flame;
    struct thinned_map maps[MAP_COUNT];
    bool has_map[MAP_COUNT];
};

/* `sharers` is how many devices the page has. Walks the events twice. */
struct charts charts_of(const struct device_report *device, size_t sharers);
/* Halves the detail, without a walk. False where it is at its least. */
bool charts_thin(struct charts *charts);
void charts_deinit(struct charts *charts);
