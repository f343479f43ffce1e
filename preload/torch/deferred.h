/* Frees that wait for another stream. The allocator records an event on each such stream, then
 * reports the free, and takes the block back when it finds the last of those events done. */
#pragma once

#include "preload/session.h"
#include "preload/torch/state.h"

/* Ties the events that this thread has just recorded to the block. False if that failed. */
bool deferred_begin(struct device *device, uint64_t address);

void deferred_event_recorded(const void *event, const void *caller);
void deferred_event_done(const void *event);
