/* Keeping signals away from a thread for a while. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* By the kernel's own call, which covers libc's private signals too. Returns the mask before. */
static inline uint64_t signals_mask(uint64_t mask)
{
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

static inline void signals_restore(const uint64_t *before)
{
    signals_mask(*before);
}

/* To the end of the scope, no handler runs in this thread, and a fault kills the process. */
#define NO_SIGNALS()                                                                               \
    __attribute__((cleanup(signals_restore), unused)) uint64_t signals_before_ =                   \
        signals_mask(UINT64_MAX)
