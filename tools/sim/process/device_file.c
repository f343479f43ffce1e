/* JAX runs on the CPU unless one of the driver's device files exists. /dev/null stands in. */
#include <dlfcn.h>
#include <string.h>

static const char *simulated_path(const char *path)
{
    return path && !strcmp(path, "/dev/nvidiactl") ? "/dev/null" : path;
}

#define REAL(function, symbol)                                                                     \
    ({                                                                                             \
        static __typeof__(function) *_Atomic real;                                                 \
        if (!real)                                                                                 \
            real = dlsym(RTLD_NEXT, symbol);                                                       \
        (__typeof__(function) *)real;                                                              \
    })

/* Python's os.stat(), and the same where it was built for glibc before 2.33. */
int stat_of(const char *path, void *status) __asm__("stat64");
int stat_of(const char *path, void *status)
{
    return REAL(stat_of, "stat64")(simulated_path(path), status);
}

int versioned_stat_of(int version, const char *path, void *status) __asm__("__xstat64");
int versioned_stat_of(int version, const char *path, void *status)
{
    __typeof__(versioned_stat_of) *real_function = REAL(versioned_stat_of, "__xstat64");
    return real_function ? real_function(version, simulated_path(path), status)
                         : stat_of(path, status);
}
