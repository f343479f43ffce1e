/* The record of what device memory holds. services.h has the rest of its interface. */
#pragma once

#include "tools/sim/services.h"

static inline void contents_wipe(uintptr_t address, size_t size)
{
    vramtrace_sim_mark((const void *)address, size, CONTENTS_UNKNOWN);
}

/* For every kernel that is launched. */
void contents_see_launch(void);
/* The part of that which a graph's launch needs: see vramtrace_sim_expect_foreign_kernels(). */
void contents_forget_exposed(void);

/* The record's own lock, which may be taken while the driver's is held. */
int contents_lock(void);
void contents_unlock(const int *unused);
