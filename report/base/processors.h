#pragma once

#include <sched.h>
#include <stddef.h>

/* How many threads could run beside the caller's. */
static inline size_t spare_processors(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) ? 0 : (size_t)CPU_COUNT(&cpus) - 1;
}
