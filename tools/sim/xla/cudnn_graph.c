/* cuDNN's graph API. Every graph has one engine, which has no knobs and needs no workspace. */
#include <stdint.h>

#include "tools/sim/libraries/ignored.h"
#include "tools/sim/services.h"
#include "tools/sim/stub.h"

/* Of cudnnBackendAttributeName_t. */
enum {
    HEURISTIC_RESULTS = 202,
    CONFIGURED_ENGINE = 300,
    PLAN_CONFIGURATION = 401,
    ENGINE_COUNT = 802,
};

#define TYPE_INT64 3

int cudnnBackendGetAttribute(IGNORED_1, int name, int type, int64_t room, int64_t *count,
                             void *values)
{
    bool is_descriptor =
        name == HEURISTIC_RESULTS || name == CONFIGURED_ENGINE || name == PLAN_CONFIGURATION;
    if (count)
        *count = is_descriptor || type == TYPE_INT64;
    if (type == TYPE_INT64 && room > 0 && values)
        *(int64_t *)values = name == ENGINE_COUNT;
    return 0;
}

int cudnnBackendExecute(void)
{
    vramtrace_sim_note("cuDNN's workspaces are not simulated, so a real GPU may need more "
                       "memory during a convolution.");
    return 0;
}

SUCCEEDS(cudnnBackendDestroyDescriptor)
SUCCEEDS(cudnnBackendFinalize)
SUCCEEDS(cudnnBackendPopulateCudaGraph)
SUCCEEDS(cudnnBackendSetAttribute)
SUCCEEDS(cudnnBackendUpdateCudaGraph)
