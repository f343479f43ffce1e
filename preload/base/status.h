/* Whether tracing is on, and what the tracer says to the user. */
#pragma once

#include <stdbool.h>

#include "preload/base/compiler.h"

enum tracing {
    TRACING_ON,
    TRACING_FAILED,
    TRACING_ENDED,
};

extern HIDDEN enum tracing tracing;

static inline bool tracing_is_on(void)
{
    return __atomic_load_n(&tracing, __ATOMIC_RELAXED) == TRACING_ON;
}

/* Turns tracing off for good. The first failure prints its cause. Returns false. */
__attribute__((format(printf, 1, 2))) bool tracing_fail(const char *format, ...);
bool tracing_fail_for_memory(void);
/* The listener is called by the first failure, which may be in a signal handler. */
void tracing_on_failure(void (*listener)(void));

/* One line on the standard error that the process started with. It is left out if descriptor 2 has
 * become something else, and raises no signal whatever that is connected to. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* A forked child may have been given streams of its own. They count as those it started with. */
void say_adopt_stream(void);
