/* Finds the CUDA function that a call would have reached without us. Nothing here loads a library,
 * or changes errno or what dlerror() will say. */
#pragma once

#include <stdbool.h>

/* The answers found so far for one name. All zeros is an empty cache. */
struct target_cache {
    struct target *newest;
};

/* What the code at `caller` would have been bound to: a preloaded interposer, else the library that
 * it was linked with (there can be two runtimes), else any. NULL where nothing defines `name`. */
void *resolve_for_caller(struct target_cache *cache, const char *name, const void *caller);

/* The same for our own calls into the driver. Never a framework's lazy stub, which would load it.
 */
void *resolve_in_driver(struct target_cache *cache, const char *name);

/* The definition in the module that holds `address`, or in one that it was linked with, or NULL. */
void *resolve_near(const void *address, const char *name);

/* Whether `address` lies in a module whose file's name starts with `prefix`. */
bool is_in_module(const void *address, const char *prefix);

bool is_own_code(const void *address);
