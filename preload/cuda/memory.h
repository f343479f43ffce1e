/* The two shapes of a handler for memory that one call takes and one call gives back. */
#pragma once

#include <cuda.h>

#include "preload/cuda/hook.h"
#include "preload/record.h"

/* After the real call, which gave `result`: records `memory` on the current context's device, at
 * the pointer or handle that the call stored through its first argument. Returns `result`. */
int finish_allocation(const struct call *call, int result, struct cuda_memory memory);

/* Records the free and then makes the real call, since after that another thread may be given the
 * same address. */
int free_around_call(struct call *call, uint64_t address);

/* Memory of this kind on the device that `location` names, which needs no current context. If it
 * names the host, as NCCL's can, the memory is pinned. */
struct cuda_memory memory_at(const CUmemLocation *location, enum trace_memory kind, uint64_t bytes);
