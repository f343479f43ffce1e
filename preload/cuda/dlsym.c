/* The C half of the dlsym() hook. It does no CUDA work and starts nothing: a lookup can come from
 * an allocator's or a sanitizer's start-up, and from inside the driver's own. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "preload/cuda/resolve.h"
#include "preload/cuda/wrapper.h"
#include "preload/record.h"

#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread")))

typedef void *dlsym_function(void *handle, const char *name);

BEFORE_SANITIZERS static dlsym_function *libc_dlsym(void)
{
    /* It moved from libdl to libc in 2.34. The others are x86-64's and aarch64's first. */
    static const char versions[][12] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    static dlsym_function *cache;
    dlsym_function *found = __atomic_load_n(&cache, __ATOMIC_RELAXED);
    if (found)
        return found;
    for (size_t i = 0; !found && i < sizeof(versions) / sizeof(versions[0]); i++)
        found = dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    __atomic_store_n(&cache, found, __ATOMIC_RELAXED);
    return found;
}

/* Libraries that share a GPU between containers hook dlsym() too, and must keep their turn. */
BEFORE_SANITIZERS static dlsym_function *next_dlsym(void)
{
    static dlsym_function *cache;
    dlsym_function *found = __atomic_load_n(&cache, __ATOMIC_RELAXED);
    if (found)
        return found;
    int saved_errno = errno;
    found = libc_dlsym()(RTLD_NEXT, "dlsym");
    errno = saved_errno;
    __atomic_store_n(&cache, found, __ATOMIC_RELAXED);
    return found;
}

/* A search of the global scope stopped at our export. Goes on with it, so that a program which asks
 * whether CUDA is there gets the true answer, and the true dlerror(). */
static void *search_past_own_export(void *handle, const char *name, const void *caller)
{
    void *found = libc_dlsym()(RTLD_NEXT, name);
    if (found || handle != RTLD_DEFAULT)
        return found;
    found = resolve_near(caller, name);
    if (found)
        dlerror();
    return found;
}

static void *dlsym_of_hooked_name(void *handle, const char *name)
{
    void *found = next_dlsym()(handle, name);
    if (is_own_code(found))
        found = search_past_own_export(handle, name, CALLER());
    return found ? wrapper_for(hook_by_symbol(name), found) : NULL;
}

BEFORE_SANITIZERS static const struct framework *framework_entered_by(const char *name)
{
    FOR_EACH_FRAMEWORK_WITH (row, entry_point)
        if (name[0] == (*row)->entry_point[0] && !strcmp(name, (*row)->entry_point))
            return *row;
    return NULL;
}

static void *dlsym_of_entry_point(void *handle, const char *name)
{
    void *found = next_dlsym()(handle, name);
    return found ? framework_entered_by(name)->wrap_entry_point(found) : NULL;
}

/* For dlsym_entry.S. Whoever asks for RTLD_NEXT is an interposer on a path that already passes our
 * export, and the answer depends on who asks. */
BEFORE_SANITIZERS dlsym_function *choose_dlsym(void *handle, const char *name)
{
    if (handle != RTLD_NEXT && handle != RTLD_DEFAULT && name && framework_entered_by(name))
        return dlsym_of_entry_point;
    bool may_be_cuda = handle != RTLD_NEXT && name && name[0] == 'c' && name[1] == 'u';
    return may_be_cuda && hook_by_symbol(name) ? dlsym_of_hooked_name : next_dlsym();
}
