/* The allocator's settings, as PyTorch itself was given them: a variable that the script sets too
 * late has no effect, and a script can change them without one. */
#pragma once

#include "preload/session.h"
#include "preload/torch/state.h"

/* Rises at each change. */
extern HIDDEN unsigned settings_version;

void settings_set_fraction(int device, double fraction);
void settings_write(struct device *device, const struct moment *moment);

static inline void settings_write_if_changed(struct device *device, const struct moment *moment)
{
    if (UNLIKELY(torch_devices[device->index].settings_version != ACQUIRE(settings_version)))
        settings_write(device, moment);
}
