/* When a census is taken, and how much time it gets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "preload/base/compiler.h"
#include "preload/format.h"

/* Takes one, with the GIL held, and stops searching when walk_clock() passes the deadline. */
typedef void census_taker(enum trace_census reason, uint64_t deadline);

/* The reason for the census that is waiting for a safe point, or 0. */
extern HIDDEN enum trace_census census_wanted;

/* False if the user has turned the census off. */
bool census_is_on(void);
/* Asks for one at the main thread's next safe point. For any thread, under an allocator's lock too,
 * but outside the tracer. */
void census_ask(census_taker *taker, enum trace_census reason);
/* False once another has asked: a process has one taker, which is the last to ask. */
bool census_is_free_for(census_taker *taker);
/* A safe point of any thread: it holds the GIL, and Python could start a collection here. */
void census_take_if_wanted(void);
void census_forget_parent(void);

/* Tells from one device's allocations when more is being kept. All zeros is the start. */
struct growth_watch {
    uint64_t high;  /* the level at which to look again */
    uint64_t floor; /* the lowest level in this window of allocations */
    uint64_t count, window_end, last_floor, last_high, last_level;
    bool has_freed;
};

bool growth_watch_decide(struct growth_watch *watch, uint64_t level);

/* A program that goes on after a failure may still hold what the attempt had made. */
void growth_watch_see_failure(struct growth_watch *watch);

/* Call for each allocation, with the bytes that are allocated after it. */
static inline bool growth_is_due(struct growth_watch *watch, uint64_t level, uint64_t bytes)
{
    watch->has_freed |= level - bytes < watch->last_level;
    watch->last_level = level;
    watch->floor = level - bytes < watch->floor ? level - bytes : watch->floor;
    return UNLIKELY(++watch->count > watch->window_end || level > watch->high) &&
           growth_watch_decide(watch, level);
}
