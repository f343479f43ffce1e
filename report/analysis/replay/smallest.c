#include "report/analysis/replay/smallest.h"

/* More memory can be worse, since it puts off a flush that would have helped. So before halving,
 * the search steps up through this many sizes, and keeps to the first stretch that fits. */
#define COARSE_STEPS 16

static bool fits(const struct requests *requests, struct replay_plan plan, bool must_pass,
                 uint64_t mebibytes)
{
    plan.device_bytes = mebibytes * MIB;
    struct replay_outcome outcome = replay(requests, &plan);
    return !outcome.stopped && (outcome.last_failure_passes || !must_pass);
}

uint64_t smallest_memory(const struct requests *requests, struct replay_plan plan, bool must_pass)
{
    plan.device_bytes = UNLIMITED_MEMORY;
    uint64_t unhindered = replay(requests, &plan).peak_reserved;
    uint64_t high = (unhindered + requests->most_outside) / MIB + 1;
    for (; !fits(requests, plan, must_pass, high); high *= 2)
        if (high > LARGEST_REQUEST / MIB)
            return 0;
    /* What the blocks held is only nearly a floor: other settings round them less. */
    uint64_t low = requests->most_held / MIB < high ? requests->most_held / MIB : high - 1;
    for (; low && fits(requests, plan, must_pass, low); low /= 2)
        high = low;
    uint64_t step = (high - low) / COARSE_STEPS + 1;
    while (low + step < high && !fits(requests, plan, must_pass, low + step))
        low += step;
    if (low + step < high)
        high = low + step;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(fits(requests, plan, must_pass, middle) ? &high : &low) = middle;
    }
    return high * MIB;
}
