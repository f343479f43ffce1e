/* Finds the functions that hooks forward to. Nothing here loads a library or changes errno or what
 * dlerror() will say: lookups read the loaded modules' own tables, and do not go through dlsym().
 */
#pragma once

/* The definition of `name` in the first module loaded after the tracer that has one, whether in the
 * global scope or not, or NULL. Never the tracer's own. */
void *symbol_next(const char *name);

/* The definition of `name` in the first loaded module whose file's name starts with `prefix`
 * ("libcudart.so.12", or "" for any), or NULL. Never the tracer's own. */
void *symbol_in(const char *prefix, const char *name);

/* symbol_next(), remembered in `*cache` once found. */
static inline void *symbol_cached(void **cache, const char *name)
{
    void *symbol = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
    if (__builtin_expect(!symbol, 0)) {
        symbol = symbol_next(name);
        __atomic_store_n(cache, symbol, __ATOMIC_RELEASE);
    }
    return symbol;
}

/* Rises at each dlclose(), after which an address found earlier may be stale. */
unsigned unload_count(void);
void count_unload(void);
