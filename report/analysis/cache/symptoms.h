/* What a moment's map cannot show: how streams, segment sizes and the cache left by loading fared
 * over the run. */
#pragma once

#include "report/analysis/cache/map.h"
#include "report/analysis/core/analysis.h"

/* Streams past this many count as the last. */
#define MOST_STREAMS 4096

struct stream_use {
    bool used;
    uint32_t first_step, last_step;
    uint64_t bytes; /* allocated in the last of them */
};

/* Of one stack, the segments that it reserved. */
struct segment_growth {
    uint64_t largest;
    uint64_t bytes; /* in those larger than any before them */
    uint32_t times; /* in how many later steps there was one */
    uint32_t last_step;
};

struct symptoms {
    const struct device_report *device;
    ARRAY(struct stream_use) streams;
    uint32_t busiest_stream; /* in this step */
    ARRAY(struct segment_growth) growth;

    /* The map as the first step began, and the free stretches in it that nothing has used since.
     * Their tags are its blocks. */
    struct memory_map loaded;
    struct ranges unused;
    uint32_t first_step_stack;
    bool loading_ended;
};

/* Takes every event, before the layout does. */
void symptoms_see(struct symptoms *symptoms, const struct event *event,
                  const struct layout *layout);
void symptoms_deinit(struct symptoms *symptoms);

/* Whether the stream's cache was of no more use by that step. */
bool stream_is_idle(const struct symptoms *symptoms, uint32_t stream, uint32_t step);
