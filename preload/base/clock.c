#include "preload/base/clock.h"

#include <time.h>

#define SPAN_NANOSECONDS 1e6
/* The counter's rate is measured over the whole run so far, once that is this long. */
#define SHORTEST_MEASUREMENT_NANOSECONDS 50000000

struct clock_reading clock_read(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (struct clock_reading){clock_ticks(),
                                  (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec};
}

COLD void clock_adjust(struct clock *clock)
{
    clock->last = clock_read();
    clock->last.nanoseconds -= clock->start.nanoseconds;
    clock->span = 0;
    clock->microseconds = clock->last.nanoseconds / 1000;
    clock->fraction = (clock->last.nanoseconds % 1000 << CLOCK_FRACTION_BITS) / 1000;
    if (clock->last.nanoseconds < SHORTEST_MEASUREMENT_NANOSECONDS ||
        clock->last.ticks <= clock->start.ticks)
        return;
    double tick =
        (double)clock->last.nanoseconds / (double)(clock->last.ticks - clock->start.ticks);
    if (tick < SPAN_NANOSECONDS) {
        clock->span = (uint64_t)(SPAN_NANOSECONDS / tick);
        clock->tick = (uint64_t)(tick / 1000 * (double)(UINT64_C(1) << CLOCK_FRACTION_BITS));
    }
}
