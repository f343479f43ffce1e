/* A program that opens the CUDA runtime by name, as ctypes does, gets the stand-in. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "tools/sim/environment.h"

static __typeof__(dlopen) *_Atomic real_dlopen;

/* Wheels bring renamed copies, such as libcudart.faf08d9a.so.13 or libcudart-9335f6a2.so.12. */
static bool is_runtime(const char *file)
{
    return fnmatch("libcudart.so*", file, 0) == 0 || fnmatch("libcudart[.-]*.so*", file, 0) == 0;
}

static __attribute__((noinline)) void *open_runtime(const char *name, int mode)
{
    /* NVIDIA's is loaded all the same: PyTorch opens it so that libraries which need it find it. */
    void *real = real_dlopen(name, mode);
    if (!real && strchr(name, '/'))
        return NULL;
    return real_dlopen(SIM_RUNTIME, RTLD_LAZY | RTLD_NOLOAD) ?: real;
}

/* The last call must be a jump, or the search would follow our RUNPATH instead of the caller's. */
void *dlopen(const char *name, int mode)
{
    if (!real_dlopen)
        real_dlopen = dlsym(RTLD_NEXT, "dlopen");
    if (name && !(mode & RTLD_NOLOAD) && is_runtime(basename(name)))
        return open_runtime(name, mode);
    return real_dlopen(name, mode);
}
