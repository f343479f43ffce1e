/* The functions that the hooks in this folder stand in for. They are looked up at load, because a
 * signal handler or the child of a vfork() may not take the loader's lock. */
#pragma once

#include "preload/base/compiler.h"
#include "preload/symbols.h"

/* Once for each function, before NEXT(name) is used. */
#define FIND_AT_LOAD(name)                                                                         \
    static void *next_##name;                                                                      \
    __attribute__((constructor)) static void find_##name(void)                                     \
    {                                                                                              \
        symbol_cached(&next_##name, #name);                                                        \
    }

/* Another library's constructor may call a hook before ours have run. */
#define NEXT(name) ((__typeof__(&(name)))symbol_cached(&next_##name, #name))
