#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* Whether the code at this address is TensorFlow's or JAX's. */
static inline bool is_xla_code(const void *address)
{
    Dl_info module;
    return dladdr(address, &module) &&
           (strstr(basename(module.dli_fname), "tensorflow") ||
            strstr(module.dli_fname, "/jax_plugins/") || strstr(module.dli_fname, "/jax_cuda"));
}
