/* Passes a process group's size from the hooks in PyTorch to the stand-in for NCCL. */
#include "tools/sim/services.h"

int *vramtrace_sim_group_size(void)
{
    static __thread int size;
    return &size;
}
