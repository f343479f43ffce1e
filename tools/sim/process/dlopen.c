/* A program that opens the CUDA runtime by name, as ctypes does, gets the stand-in. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "tools/sim/environment.h"
#include "tools/sim/services.h"
#include "tools/sim/xla/caller.h"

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

/* TensorFlow and JAX link none of NVIDIA's libraries, and look each function up in its own. */
static __attribute__((noinline)) bool is_opened_by_xla(const char *name, const void *caller)
{
    static const char *const libraries[] = {"libcublas.so",   "libcublasLt.so", "libcudnn.so",
                                            "libcufft.so",    "libcupti.so",    "libcusolver.so",
                                            "libcusparse.so", "libnccl.so"};
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        if (strncmp(name, libraries[i], strlen(libraries[i])) == 0)
            return is_xla_code(caller);
    return false;
}

/* The last call must be a jump, or the search would follow our RUNPATH instead of the caller's. */
void *dlopen(const char *name, int mode)
{
    if (!real_dlopen)
        real_dlopen = dlsym(RTLD_NEXT, "dlopen");
    if (name && !(mode & RTLD_NOLOAD) && is_runtime(basename(name)))
        return open_runtime(name, mode);
    if (name && strstr(name, "xla_cuda_plugin"))
        vramtrace_sim_expect_foreign_kernels(0);
    if (name && is_opened_by_xla(name, __builtin_return_address(0)))
        name = "libxla-sim.so";
    return real_dlopen(name, mode);
}
