#include "tools/sim/torch/dispatcher.h"

#include <string.h>

#include "preload/torch/abi.h"
#include "tools/sim/torch/attempt.h"
#include "tools/sim/torch/operators.h"
#include "tools/sim/torch/symbols.h"

typedef void boxed_kernel(void *functor, const void *handle, uint64_t keys, struct values *stack);

/* The start of c10::KernelFunction. */
struct kernel_function {
    void *functor;
    boxed_kernel *boxed;
};

/* Redispatching is inline code, but the fallback of the key PreDispatch does nothing else. */
static boxed_kernel *redispatch;
static uint64_t cpu_keys, cuda_keys, python_dispatcher, below;

static const char *key_name(uint16_t key)
{
    return TORCH_FUNCTION(key_name, "_ZN3c108toStringENS_11DispatchKeyE")(key);
}

static uint64_t key_set(uint16_t key)
{
    return TORCH_FUNCTION(key_set, "_ZN3c1024getRuntimeDispatchKeySetENS_11DispatchKeyE")(key);
}

/* The keys' numbers differ between versions. */
static uint64_t keys_named(const char *name)
{
    for (uint16_t key = 1; key <= UINT8_MAX; key++)
        if (strcmp(key_name(key), name) == 0)
            return key_set(key);
    return 0;
}

void dispatch_onward(const struct dispatch *dispatch)
{
    redispatch(NULL, dispatch->handle, dispatch->keys, dispatch->stack);
}

void dispatch_to_cpu(const struct dispatch *dispatch, struct values *stack)
{
    redispatch(NULL, dispatch->handle, cpu_keys, stack);
}

bool dispatch_plainly(void (*action)(void *), void *argument)
{
    typedef void exclude(void *guard, uint64_t keys);
    typedef void restore(void *guard);
    uint64_t guard[4], backend_select = below + 1;
    TORCH_FUNCTION(exclude, "_ZN3c104impl23ExcludeDispatchKeyGuardC1ENS_14DispatchKeySetE")
    (guard, ~(below | backend_select));
    bool succeeded = attempt(action, argument);
    TORCH_FUNCTION(restore, "_ZN3c104impl23ExcludeDispatchKeyGuardD1Ev")(guard);
    return succeeded;
}

static void intercept(void *functor, const void *handle, uint64_t keys, struct values *stack)
{
    (void)functor;
    struct dispatch dispatch = {handle, keys & (below | python_dispatcher), stack};
    /* Sparse, nested, quantized and fake tensors have further keys. */
    if ((keys & below & ~cpu_keys) == (cuda_keys & ~cpu_keys))
        operators_run(&dispatch);
    else
        dispatch_onward(&dispatch);
}

/* Both fallbacks are registered while libtorch_cpu loads, before any operator runs. */
static void see_fallback(uint16_t key, struct kernel_function *kernel)
{
    if (strcmp(key_name(key), "PreDispatch") == 0 && !redispatch)
        redispatch = kernel->boxed;
    if (strcmp(key_name(key), "BackendSelect") != 0)
        return;
    cpu_keys = keys_named("CPU");
    cuda_keys = keys_named("CUDA");
    python_dispatcher = keys_named("PythonDispatcher");
    below = key_set(key) - 1;
    kernel->boxed = intercept;
}

#define REGISTER_FALLBACK                                                                          \
    "_ZN3c1010Dispatcher16registerFallbackENS_11DispatchKeyENS_14KernelFunctionE"

OBJECT_HOOK(register_fallback, REGISTER_FALLBACK STRING)
{
    see_fallback((uint16_t)a1, (struct kernel_function *)a2);
    return CALL_OBJECT_FUNCTION(torch_symbol(REGISTER_FALLBACK STRING));
}

OBJECT_HOOK(register_old_fallback, REGISTER_FALLBACK OLD_STRING)
{
    see_fallback((uint16_t)a1, (struct kernel_function *)a2);
    return CALL_OBJECT_FUNCTION(torch_symbol(REGISTER_FALLBACK OLD_STRING));
}
