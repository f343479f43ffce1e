/* Microseconds of the monotonic clock. Asking the system at every event would be a fifth of the
 * tracer's cost, so in between the processor's counter stands in, for a short span at a time. A
 * counter that jumps, or differs between processors, can be wrong by no more than that span. */
#pragma once

#include <stdint.h>

#include "preload/base/compiler.h"

struct clock_reading {
    uint64_t ticks, nanoseconds;
};

/* One thread at a time. Set `start`, which is time 0, and leave the rest zeros. */
struct clock {
    struct clock_reading last;
    uint64_t span; /* ticks after `last` for which the counter is trusted */
    /* The whole microseconds of `last`; then its fraction of one, and a tick, times
     * 2^CLOCK_FRACTION_BITS. */
    uint64_t microseconds, fraction, tick;
    struct clock_reading start;
};

#define CLOCK_FRACTION_BITS 40

static inline uint64_t clock_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

struct clock_reading clock_read(void);
void clock_adjust(struct clock *clock);

/* May fall a little when the clock is adjusted. */
static inline uint64_t clock_microseconds(struct clock *clock)
{
    uint64_t ticks = clock_ticks() - clock->last.ticks;
    if (UNLIKELY(ticks >= clock->span)) {
        clock_adjust(clock);
        ticks = 0;
    }
    return clock->microseconds + ((clock->fraction + ticks * clock->tick) >> CLOCK_FRACTION_BITS);
}
