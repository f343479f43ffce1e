/* Separates what the program asked for from what the allocator made of it. The first can be put to
 * an allocator with other settings; the second checks the model. */
#pragma once

#include "report/analysis/cache/layout.h"
#include "report/analysis/replay/allocator.h"
#include "report/analysis/replay/request_log.h"

/* Times that the allocator ran short and gave its cache back to CUDA. */
struct flushes {
    uint64_t count, bytes;
    uint64_t time_ns; /* from the event before each to the request's end */
    uint32_t steps;   /* in how many */
    uint32_t first_step, last_step;
    uint32_t stack; /* of the latest request that set one off */
};

struct requests {
    struct request_log log;
    ARRAY(struct settings) settings; /* those that the run went through; never empty */
    uint64_t device_bytes;           /* or UNLIMITED_MEMORY where unknown */
    uint64_t reserved;               /* by the allocator, now */
    uint64_t outside, most_outside;  /* held by all but the allocator */
    uint64_t context_bytes;          /* of those, by this process's contexts */
    uint64_t allocations, largest_request;
    uint64_t most_held, most_reserved;
    uint64_t shortages;    /* refusals, failures, and releases not asked for */
    int64_t address_trend; /* new segments above the one before, less those below it */
    struct flushes flushes;
    bool starts_late, has_gap;
    bool shares_memory;  /* with another process */
    const char *why_not; /* the reason why it cannot be replayed, or NULL */

    /* The rest is requests.c's own. */
    const struct catalog *catalog;
    const struct layout *layout;
    struct intern_table arena_ids;
    uint64_t withheld; /* counted as free, and yet CUDA refused it */
    uint64_t last_arena_key, last_segment, last_time_ns;
    uint32_t last_arena;
    bool unsettled; /* some flag below, or in `shortage`, is set */
    bool restoring, paused, grew;
    struct {
        uint64_t bytes;
        uint32_t stack;
    } release;
    struct {
        bool begun, is_flush;
        uint64_t since_ns, released;
    } shortage;
};

/* `device_bytes` is 0 where unknown. */
void requests_init(struct requests *requests, const struct layout *layout,
                   const struct catalog *catalog, uint64_t device_bytes);
void requests_finish(struct requests *requests);
void requests_deinit(struct requests *requests);

/* Each event goes to requests_before(), then to layout_apply(), then with its result to
 * requests_after(). */
void requests_settle(struct requests *requests, const struct event *event);
static inline void requests_before(struct requests *requests, const struct event *event)
{
    if (__builtin_expect(requests->unsettled || event->flags & EVENT_RESTORED, 0))
        requests_settle(requests, event);
}
void requests_after(struct requests *requests, const struct event *event, uint32_t name);

static inline const struct settings *requests_settings(const struct requests *requests)
{
    return &requests->settings.items[requests->settings.count - 1];
}

static inline uint64_t less_or_zero(uint64_t value, uint64_t amount)
{
    return value > amount ? value - amount : 0;
}

/* Whether the event gives segments back, or marks a call that tries to. */
bool empties_cache(const struct catalog *catalog, const struct event *event);

/* The bytes that an allocation or a failure asked for. */
static inline uint64_t requested_by(const struct catalog *catalog, const struct event *event)
{
    uint64_t requested = catalog->shapes.items[event->shape].requested;
    requested = requested && requested <= event->bytes ? requested : event->bytes;
    return requested < LARGEST_REQUEST ? requested : LARGEST_REQUEST;
}
