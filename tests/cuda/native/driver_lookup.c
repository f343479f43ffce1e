/* The strict driver's cuGetProcAddress. With DRIVER_LOG_LOOKUPS set, it prints each question and
 * the file of the code that asked. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

/* Names whose symbol has a suffix, the newest ABI first. */
static const struct {
    const char *name;
    int since;
    const char *symbol;
} renamed[] = {
    {"cuGetProcAddress", 12000, "cuGetProcAddress_v2"},
    {"cuMemAlloc", 99000, "cuMemAlloc_v9"},
    {"cuMemAlloc", 3020, "cuMemAlloc_v2"},
    {"cuGraphAddNode", 13040, "cuGraphAddNode_v3"},
    {"cuCtxCreate", 12050, "cuCtxCreate_v4"},
    {"cuCtxCreate", 11040, "cuCtxCreate_v3"},
    {"cuCtxCreate", 3020, "cuCtxCreate_v2"},
};

static int not_supported(void)
{
    return NOT_SUPPORTED;
}

/* The 32-bit ABI of CUDA 2. */
int cuMemAlloc(unsigned *address, unsigned bytes)
{
    *address = bytes;
    return SUCCESS;
}

/* An ABI from the future, with its arguments the other way round. */
int cuMemAlloc_v9(size_t bytes, uint64_t *address)
{
    return driver_take_here(address, bytes, 0);
}

/* dlvsym() is not hooked, so this is the driver's own definition, as a real one would give. */
static void *own_symbol(const char *name, const char *suffix)
{
    char symbol[128];
    snprintf(symbol, sizeof(symbol), "%s%s", name, suffix);
    Dl_info self;
    dladdr(not_supported, &self);
    return dlvsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), symbol, "STRICT");
}

static void *answer(const char *name, int version, uint64_t flags, const void *caller)
{
    Dl_info asker;
    if (getenv("DRIVER_LOG_LOOKUPS") && dladdr(caller, &asker))
        printf("lookup '%s' %d %d %s\n", name, version, (int)flags, basename(asker.dli_fname));
    for (size_t i = 0; i < sizeof(renamed) / sizeof(renamed[0]); i++)
        if (strcmp(renamed[i].name, name) == 0 && version >= renamed[i].since)
            return own_symbol(renamed[i].symbol, "");
    void *function = flags & 2 ? own_symbol(name, "_ptsz") : NULL;
    function = function ?: own_symbol(name, "") ?: own_symbol(name, "_v2");
    dlerror();
    return function ?: (void *)not_supported;
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    *function = answer(name, version, flags, __builtin_return_address(0));
    return SUCCESS;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status)
{
    *function = answer(name, version, flags, __builtin_return_address(0));
    if (status)
        *status = 0;
    return SUCCESS;
}
