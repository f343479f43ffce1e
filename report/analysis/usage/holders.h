/* Who holds the memory: each census, joined with the blocks that were live when it was taken. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/analysis/usage/live.h"

/* Blocks that one holder had, and that are alike in the rest. */
struct kept_blocks {
    const struct listed_holder *holder;
    uint32_t stack;
    bool by_graph;
    bool is_old; /* made before the pass that was under way */
    bool is_stale, is_workspace;
    uint64_t bytes, requested, count;
};

/* A census within the model's window. */
struct sighting {
    const struct recorded_census *census;
    struct level_mark mark;
    bool is_in_gap;      /* and so was joined with the blocks on the far side */
    uint64_t kept_bytes; /* that had outlasted their pass, and whose holder it found */
    ARRAY(struct kept_blocks) held;
};

struct holder_usage {
    ARRAY(struct sighting) sightings; /* by rising time */
    /* The one at the failure that ended the work, or else where most was kept from pass to pass. */
    const struct sighting *shown;
    ARRAY(struct holder) rows; /* of that one, the most bytes first */
};

/* Leaves the device's `holders` NULL where no census was taken. */
extern const struct analysis holders_analysis;

/* The same by a walk of its own, showing the latest census. */
struct holder_usage *holder_usage_create(const struct device_report *device);
void holder_usage_destroy(struct holder_usage *usage);

/* Its texts last as long as the source. */
struct holder holder_of(const struct device_report *device, const struct sighting *sighting,
                        const struct listed_holder *listed);

/* Says whether some blocks are among those asked about. */
typedef bool held_filter(const struct kept_blocks *held, const struct sighting *sighting,
                         const void *data);

struct found_holder {
    const struct sighting *sighting; /* NULL where no census saw such blocks */
    const struct listed_holder *holder;
    uint64_t bytes, count, graph_bytes; /* of those blocks */
};

/* The holder that was seen with the most bytes of them, at the last census to see so many. `usage`
 * may be NULL. */
struct found_holder holder_with_most(const struct holder_usage *usage, held_filter *filter,
                                     const void *data);
