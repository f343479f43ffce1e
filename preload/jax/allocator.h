/* The allocator in JAX's CUDA plugin. */
#pragma once

#include <stdbool.h>

/* `plugin` is any address in it. Call before it has made a client. False where it is stripped. */
bool allocator_hook(const void *plugin);

/* A new client's allocators may lie where an old one's did. */
void allocators_forget(void);
