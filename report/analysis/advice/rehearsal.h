/* Plays a variant to the allocator model: loading, a first step that makes the optimizer's state,
 * and steady steps. */
#pragma once

#include "report/analysis/advice/variant.h"
#include "report/analysis/replay/allocator.h"

struct rehearsal {
    bool fits;
    /* Their peaks. Where it does not fit, no more than they would be. */
    uint64_t allocated, reserved;
};

/* `outside` of the device's bytes are not the allocator's. */
struct rehearsal rehearse(const struct variant *variant, const struct settings *settings,
                          uint64_t device_bytes, uint64_t outside);
