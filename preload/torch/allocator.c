#include "preload/torch/allocator.h"

#include <stdlib.h>
#include <string.h>

#include "preload/record.h"
#include "preload/stack/modules.h"
#include "preload/torch/abi.h"
#include "preload/torch/marks.h"
#include "preload/torch/pools.h"
#include "preload/torch/request.h"
#include "preload/torch/settings.h"
#include "preload/torch/virtual_table.h"

#define NAMESPACE "_ZN3c104cuda20CUDACachingAllocator"

enum method {
    ALLOCATE,
    RAW_ALLOC,
    RAW_ALLOC_WITH_STREAM,
    SET_FRACTION,
    BEGIN_POOL,
    END_POOL,
    EMPTY_CACHE,
    EMPTY_CACHE_OF_POOL,
    SHARE,
    OPEN_SHARED,
    OPEN_SHARED_OLD,
    METHOD_COUNT,
};

static void *real[METHOD_COUNT];
#define CALL_REAL(method, hook, ...) ((__typeof__(&hook))real[method])(__VA_ARGS__)

static __attribute__((noinline)) void *allocate_without_shape(OBJECT_PARAMETERS)
{
    BEGIN_REQUEST(request);
    request.bytes = a1;
    request.is_taken = true;
    return CALL_OBJECT_FUNCTION(real[ALLOCATE]);
}

OBJECT_HOOK(allocate_hook, "vramtrace_allocate")
{
    struct torch_request *request = torch_thread.request;
    if (UNLIKELY(!request || request->is_taken))
        return allocate_without_shape(OBJECT_ARGUMENTS);
    request->bytes = a1;
    request->is_taken = true;
    return CALL_OBJECT_FUNCTION(real[ALLOCATE]);
}

static void *raw_alloc_hook(word allocator, size_t bytes)
{
    BEGIN_REQUEST(request);
    request.bytes = bytes;
    request.is_taken = true;
    return CALL_REAL(RAW_ALLOC, raw_alloc_hook, allocator, bytes);
}

static void *raw_alloc_with_stream_hook(word allocator, size_t bytes, const void *stream)
{
    BEGIN_REQUEST(request);
    request.bytes = bytes;
    request.stream = &stream;
    request.is_taken = true;
    return CALL_REAL(RAW_ALLOC_WITH_STREAM, raw_alloc_with_stream_hook, allocator, bytes, stream);
}

static void set_fraction_hook(word allocator, double fraction, word device)
{
    CALL_REAL(SET_FRACTION, set_fraction_hook, allocator, fraction, device);
    settings_set_fraction((int8_t)device, fraction);
}

static void begin_pool_hook(word allocator, word device, struct pool_id id,
                            struct pool_filter *filter)
{
    pools_listen(id, filter);
    CALL_REAL(BEGIN_POOL, begin_pool_hook, allocator, device, id, filter);
}

static void end_pool_hook(word allocator, word device, struct pool_id id)
{
    CALL_REAL(END_POOL, end_pool_hook, allocator, device, id);
    pools_end(id);
}

static void stop_emptying(const bool *was_emptying)
{
    torch_thread.is_emptying_cache = *was_emptying;
}

#define EMPTYING_CACHE()                                                                           \
    __attribute__((cleanup(stop_emptying))) bool was_emptying = torch_thread.is_emptying_cache;    \
    torch_thread.is_emptying_cache = true

static void empty_cache_hook(word allocator)
{
    EMPTYING_CACHE();
    mark("empty_cache");
    CALL_REAL(EMPTY_CACHE, empty_cache_hook, allocator);
}

static void empty_cache_of_pool_hook(word allocator, struct pool_id id)
{
    EMPTYING_CACHE();
    if (!id.first && !id.second)
        mark("empty_cache");
    CALL_REAL(EMPTY_CACHE_OF_POOL, empty_cache_of_pool_hook, allocator, id);
}

OBJECT_HOOK(share_hook, "vramtrace_share")
{
    mark("cuda_ipc");
    return CALL_OBJECT_FUNCTION(real[SHARE]);
}

OBJECT_HOOK(open_shared_hook, "vramtrace_open_shared")
{
    mark("cuda_ipc");
    return CALL_OBJECT_FUNCTION(real[OPEN_SHARED] ?: real[OPEN_SHARED_OLD]);
}

/* By the end of the mangled name, which the native and the cudaMallocAsync allocator share. */
static const struct {
    const char *signature;
    void *hook;
} methods[METHOD_COUNT] = {
    [ALLOCATE] = {"8allocateEm", OBJECT_HOOK_ADDRESS(allocate_hook)},
    [RAW_ALLOC] = {"9raw_allocEm", raw_alloc_hook},
    [RAW_ALLOC_WITH_STREAM] = {"21raw_alloc_with_streamEmP11CUstream_st",
                               raw_alloc_with_stream_hook},
    [SET_FRACTION] = {"17setMemoryFractionEda", set_fraction_hook},
    [BEGIN_POOL] = {"19beginAllocateToPoolEaSt4pairIyyESt8functionIFbP11CUstream_stEE",
                    begin_pool_hook},
    [END_POOL] = {"17endAllocateToPoolEaSt4pairIyyE", end_pool_hook},
    [EMPTY_CACHE] = {"10emptyCacheEv", empty_cache_hook},
    [EMPTY_CACHE_OF_POOL] = {"10emptyCacheESt4pairIyyE", empty_cache_of_pool_hook},
    [SHARE] = {"14shareIpcHandleEPv", OBJECT_HOOK_ADDRESS(share_hook)},
    [OPEN_SHARED] = {"12getIpcDevPtrE" STRING, OBJECT_HOOK_ADDRESS(open_shared_hook)},
    [OPEN_SHARED_OLD] = {"12getIpcDevPtrE" OLD_STRING, OBJECT_HOOK_ADDRESS(open_shared_hook)},
};

static bool is_method(const char *symbol, enum method method)
{
    size_t length = strlen(symbol);
    size_t ending = strlen(methods[method].signature);
    return !strncmp(symbol, NAMESPACE, strlen(NAMESPACE)) && length > ending &&
           !strcmp(symbol + length - ending, methods[method].signature);
}

/* The next table starts with an offset of 0, which ends this one. */
static void hook_methods(void **table, size_t count)
{
    struct native_place *place = malloc(sizeof *place);
    for (size_t slot = 0; place && slot < count && table[slot]; slot++) {
        if (!module_describe((uintptr_t)table[slot], place))
            continue;
        for (enum method method = 0; method < METHOD_COUNT; method++) {
            if (!real[method] && is_method(place->symbol, method)) {
                real[method] = table[slot];
                table[slot] = methods[method].hook;
            }
        }
    }
    free(place);
}

static bool is_pluggable(void **table)
{
    return method_has_name(table[0], "CUDAPluggableAllocator");
}

void allocator_watch(void)
{
    static void *copy[TABLE_PREFIX + MAX_METHODS];
    void ****variable = symbol_in("", NAMESPACE "9allocatorE");
    void ***allocator = variable ? ACQUIRE(*variable) : NULL;
    if (!allocator)
        return;
    hook_methods(copy + TABLE_PREFIX, virtual_table_copy(copy, *allocator));
    if (real[ALLOCATE])
        PUBLISH(*allocator, copy + TABLE_PREFIX);
    else
        record_note(
            is_pluggable(*allocator)
                ? "A pluggable allocator serves PyTorch's tensors. Where it keeps a pool, as RMM "
                  "does, the trace shows the pool and not what is in it."
                : "This PyTorch's allocator is stripped of names, or is a custom one, so the "
                  "trace lacks memory pools, the memory fraction and workspaces' exact sizes.");
}
