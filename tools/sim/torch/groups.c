/*
 * NCCL learns a subgroup's size from the ranks that ask for it. Where the process is the only rank
 * that runs, PyTorch has to tell. Its first NCCL backend makes the group and then splits the
 * communicator; the second splits first.
 */
#include "preload/torch/abi.h"
#include "tools/sim/services.h"
#include "tools/sim/torch/symbols.h"

#define NEW_BACKEND "_ZN4c10d7BackendC2Eii"
void new_backend(void *backend, int rank, int size) __asm__(NEW_BACKEND);
void new_backend(void *backend, int rank, int size)
{
    *vramtrace_sim_group_size() = size;
    TORCH_FUNCTION(new_backend, NEW_BACKEND)(backend, rank, size);
}

#define SPLIT                                                                                      \
    "_ZN4c10d5nccl216ProcessGroupNCCL5splitERKN3c1013intrusive_ptrINS_5StoreENS2_6detail34"        \
    "intrusive_target_default_null_typeIS4_EEEERKSt6vectorIiSaIiEERKNS3_INS_7Backend7Options"      \
    "ENS6_ISH_EEEE"

OBJECT_HOOK(split_group, SPLIT)
{
    const struct {
        const int *begin, *end;
    } *ranks = (const void *)a2;
    *vramtrace_sim_group_size() = (int)(ranks->end - ranks->begin);
    return CALL_OBJECT_FUNCTION(torch_symbol(SPLIT));
}
