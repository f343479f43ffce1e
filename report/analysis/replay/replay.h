/* Plays finished requests to the allocator model. Replays may run on different threads. */
#pragma once

#include "report/analysis/replay/requests.h"

/* Where the requests go that were made in private pools. */
enum pool_rule {
    POOLS_AS_RECORDED,
    POOLS_SHARED, /* to the first such pool */
    POOLS_NONE,   /* to the default pool */
    POOL_RULE_COUNT,
};

struct replay_plan {
    /* Take segments' addresses and releases from the recording, on a device that refuses nothing,
     * and stop at the first block or segment that the model gets wrong. */
    bool checks;
    /* In place of the recorded ones, unless NULL. With no memory fraction, or the run's last, they
     * follow the recorded ones, since scripts set that themselves. */
    const struct settings *settings;
    uint64_t device_bytes;
    /* While nothing sleeps, something takes so much more of the device, and of what a memory
     * fraction allows. */
    int64_t crowding;
    enum tie_rule ties;
    enum pool_rule pools;
    bool plays_repeats; /* do not skip steps that repeat; the result is the same */
};

struct replay_outcome {
    /* It ran out of memory where the real run did not, or got a prediction wrong. The figures are
     * then those up to that point. */
    bool stopped;
    bool unreadable; /* the log's file failed */
    uint64_t peak_reserved;
    uint64_t allocations, segments; /* when checking, those that were predicted */
    uint64_t flushes;               /* not counting those of requests that fail all the same */
    uint64_t chunks_skipped;
    /* Of the last request that failed in the real run. */
    bool last_failure_passes;
    uint64_t room_after; /* what could still be reserved beside it, once the cache is flushed */
};

struct replay_outcome replay(const struct requests *requests, const struct replay_plan *plan);
