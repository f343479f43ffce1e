/* Separates what the program asked for from what the allocator made of it. The first can be put to
 * an allocator with other settings; the second checks the model. */
#pragma once

#include "report/analysis/cache/layout.h"
#include "report/analysis/replay/requests.h"
#include "report/model/device_ledger.h"

/* Times that the allocator ran short and gave its cache back to CUDA. */
struct flushes {
    uint64_t count, bytes;
    uint64_t time_ns; /* from the event before each to the request's end */
    uint32_t steps;   /* in how many */
    uint32_t first_step, last_step;
    uint32_t stack; /* of the latest request that set one off */
};

struct transcriber {
    struct requests requests;
    struct flushes flushes;
    struct device_ledger ledger;

    /* The rest is transcriber.c's own. */
    uint64_t outside; /* as last written */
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

void transcriber_init(struct transcriber *self, const struct layout *layout,
                      const struct catalog *catalog, const struct device_info *device);

void transcriber_deinit(struct transcriber *self);

/* Each event goes to transcriber_before(), then to layout_apply(), then with its result to
 * transcriber_after(). */
void transcriber_settle(struct transcriber *self, const struct event *event);
static inline void transcriber_before(struct transcriber *self, const struct event *event)
{
    if (__builtin_expect(self->unsettled || event->flags & EVENT_RESTORED, 0))
        transcriber_settle(self, event);
}
void transcriber_after(struct transcriber *self, const struct event *event, uint32_t name);

/* Whether the event gives segments back, or marks a call that tries to. */
bool empties_cache(const struct catalog *catalog, const struct event *event);

/* The bytes that an allocation or a failure asked for. */
static inline uint64_t requested_by(const struct catalog *catalog, const struct event *event)
{
    uint64_t requested = catalog->shapes.items[event->shape].requested;
    requested = requested && requested <= event->bytes ? requested : event->bytes;
    return requested < LARGEST_REQUEST ? requested : LARGEST_REQUEST;
}
