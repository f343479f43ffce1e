/* Breaks the tracer in the way that $TRACER_FAULT names. cuda.mk links this into a copy of it,
 * between some of its functions and their callers. */
#include <stdlib.h>
#include <string.h>

#include "preload/census/census.h"
#include "preload/cuda/driver.h"
#include "preload/cuda/hook.h"
#include "preload/output/events.h"
#include "preload/record.h"

__typeof__(call_real) __real_call_real, __wrap_call_real;
__typeof__(record_cuda_alloc) __real_record_cuda_alloc, __wrap_record_cuda_alloc;
__typeof__(events_alloc) __real_events_alloc, __wrap_events_alloc;
__typeof__(events_role) __real_events_role, __wrap_events_role;
__typeof__(census_write) __real_census_write, __wrap_census_write;

static bool has_fault(const char *name)
{
    return strcmp(getenv("TRACER_FAULT") ?: "", name) == 0;
}

__attribute__((constructor)) static void change_the_program(void)
{
    if (has_fault("changes_settings"))
        setenv("PYTORCH_CUDA_ALLOC_CONF", "large_segment_size_mb:128", 1);
}

/* With the one error that could pass for a GPU's own limit. */
int __wrap_call_real(struct call *call)
{
    if (has_fault("fails_a_call") && strcmp(call->hook->symbol, "cuMemCreate") == 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    return __real_call_real(call);
}

/* As if an inner call had been taken for the program's own. */
void __wrap_record_cuda_alloc(const struct cuda_memory *memory)
{
    __real_record_cuda_alloc(memory);
    struct cuda_memory again = *memory;
    again.address += UINT64_C(1) << 50;
    if (has_fault("counts_twice"))
        __real_record_cuda_alloc(&again);
}

/* The strict driver objects to the first question, and the simulated GPU to the second. */
static void query_carelessly(void)
{
    size_t answer;
    CUmemoryPool pool;
    DRIVER(cuMemGetInfo_v2, &answer, &answer);
    if (DRIVER(cuDeviceGetDefaultMemPool, &pool, 0) == CUDA_SUCCESS)
        DRIVER(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &answer);
}

void __wrap_events_alloc(struct event_writer *writer, const struct moment *moment, uint64_t address,
                         const struct site *site, const struct shape_key *shape,
                         struct site_hint *hint)
{
    static unsigned count;
    if (has_fault("queries_in_capture"))
        query_carelessly();
    if (!has_fault("drops_events") || count++ % 2)
        __real_events_alloc(writer, moment, address, site, shape, hint);
}

bool __wrap_events_role(struct event_writer *writer, uint64_t address, unsigned roles)
{
    return !has_fault("loses_roles") && __real_events_role(writer, address, roles);
}

void __wrap_census_write(struct census *census)
{
    if (!has_fault("loses_holders"))
        __real_census_write(census);
}
