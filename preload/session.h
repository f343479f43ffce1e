/* The life of this process's trace, and the way into each device's part of it. Devices share no
 * lock but to define something new, or to get a chunk of the file. */
#pragma once

#include "preload/base/clock.h"
#include "preload/base/lock.h"
#include "preload/base/status.h"
#include "preload/framework.h"
#include "preload/output/events.h"
#include "preload/stack/stacks.h"
#include "preload/thread.h"

struct device {
    struct lock lock;
    int index;
    struct clock clock;
    struct stack_cache stacks;
    struct event_writer events;
};

struct session {
    struct clock_reading start;
    int device_end; /* no device from this index on has been used */
    struct device *devices[TRACE_MAX_DEVICES];
};

extern HIDDEN struct session session;

/* For a process that ends in order but runs no destructor. Other threads are recorded to the last.
 * The status is -1 where there is none. These keep errno, and are safe in a signal handler and in
 * the child of a vfork(). */
void session_mark_end(int status);
void session_unmark_end(void);
void session_note_exit_status(int status);

void session_meet_thread(void);
struct device *session_add_device(int index);

/* Keeps hooks that the tracer's own calls reach, and signal handlers, from recording. */
static inline bool tracer_enter(void)
{
    if (UNLIKELY(this_thread.is_inside || !tracing_is_on()))
        return false;
    this_thread.is_inside = true;
    if (UNLIKELY(!this_thread.errno_location))
        session_meet_thread();
    this_thread.saved_errno = *this_thread.errno_location;
    return true;
}

static inline void tracer_leave(void)
{
    *this_thread.errno_location = this_thread.saved_errno;
    this_thread.is_inside = false;
}

static inline void device_leave(struct device *const *device)
{
    if (LIKELY(*device)) {
        lock_release(&(*device)->lock);
        tracer_leave();
    }
}

enum device_access {
    DEVICE_IF_USED,
    DEVICE_ALWAYS
};

static inline struct device *device_enter(int index, enum device_access access)
{
    if (UNLIKELY((unsigned)index >= TRACE_MAX_DEVICES))
        return NULL;
    struct device *device = ACQUIRE(session.devices[index]);
    if (UNLIKELY((!device && access == DEVICE_IF_USED) || !tracer_enter()))
        return NULL;
    if (UNLIKELY(!device && !(device = session_add_device(index)))) {
        tracer_leave();
        return NULL;
    }
    lock_take(&device->lock);
    /* The trace may have been closed while this thread waited. */
    if (UNLIKELY(!tracing_is_on())) {
        device_leave(&device);
        return NULL;
    }
    return device;
}

/* Declares `name`: the device, entered to the end of the scope, or NULL if nothing is to be
 * recorded. DEVICE_ALWAYS opens the trace and adds the device as needed. */
#define ENTER_DEVICE(name, index, access)                                                          \
    __attribute__((cleanup(device_leave))) struct device *const name = device_enter(index, access)

/* Calls `visit` on each device that has been used, entered, from `first` on and around, until it
 * returns true. Returns whether it did. */
bool session_visit_devices(int first, bool (*visit)(struct device *device, void *data), void *data);

static inline struct moment moment_now(struct device *device, uint32_t flags)
{
    return (struct moment){clock_microseconds(&device->clock), this_thread.number, flags};
}
