#include "tools/sim/torch/symbols.h"

#include "preload/symbols.h"

/* dlopen would run the constructors of a library that is still loading, out of their order. */
void *torch_symbol(const char *name)
{
    return symbol_in("libc10", name) ?: symbol_in("libtorch", name) ?: symbol_next(name);
}
