#include "report/read/framework.h"

#include <strings.h>

#include "report/base/memory.h"

const struct framework frameworks[] = {
    {"pytorch", "PyTorch", TRACE_LAYER_TORCH_TENSOR, TRACE_LAYER_TORCH_SEGMENT, .has_steps = true,
     .has_replay = true, .has_advice = true,
     .uncached_note = "PyTorch's caching allocator reported no blocks (its cache is off, it is "
                      "replaced or on cudaMallocAsync, or this version hides them), so each CUDA "
                      "allocation of its own counts as one tensor.",
     .choose_gpu = "Call torch.cuda.set_device() with the process's own GPU before this line"},
    {"tensorflow", "TensorFlow", TRACE_LAYER_TENSORFLOW_TENSOR, TRACE_LAYER_TENSORFLOW_SEGMENT,
     .has_steps = true, .names_work = true},
    {"jax", "JAX", TRACE_LAYER_JAX_TENSOR, TRACE_LAYER_JAX_SEGMENT, .has_steps = true,
     .larger_pool = "Raise XLA_PYTHON_CLIENT_MEM_FRACTION, which is 0.75 by default.",
     .names_work = true},
    {"cuda", NULL, TRACE_LAYER_CUDA, TRACE_LAYER_CUDA, .has_steps = true, .has_advice = true},
};

const struct framework *framework_named(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (!strcasecmp(key, frameworks[i].key))
            return &frameworks[i];
    return NULL;
}
