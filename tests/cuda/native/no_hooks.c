/* What preload/cuda/dlsym.c needs, for a build of the dlsym() hook alone. */
#include "preload/cuda/resolve.h"
#include "preload/cuda/wrapper.h"
#include "preload/framework.h"

static const struct framework none;
const struct framework *const frameworks[] = {[0 ... LENGTH_OF(frameworks) - 1] = &none};

const struct hook *hook_by_symbol(const char *symbol)
{
    return 0;
}

void *wrapper_for(const struct hook *hook, void *real)
{
    return real;
}

void *resolve_near(const void *address, const char *name)
{
    return 0;
}

bool is_own_code(const void *address)
{
    return false;
}
