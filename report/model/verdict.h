/* The reasons for which a block gets a bucket. `--why` prints them. */
#pragma once

#include <stdbool.h>

#include "report/base/bucket.h"

/* clang-format off */
#define VERDICTS(X)                                                                                \
    X(NO_EVIDENCE, OTHER, "neither its stack, its shape nor its lifetime says what it is")         \
    X(KEPT_ONCE, OTHER, "one forward pass made it and it was kept for good, as a cache is")        \
    X(LOADED_AND_KEPT, OTHER, "read from a file and kept, with no sign that the model uses it")    \
    X(KEPT_UNSAVED, OTHER, "made in forward and kept for steps, though autograd did not save it")  \
    X(MODEL_MAKING, PARAMETER, "allocated while a module was built, moved or loaded, and kept")    \
    X(HAS_GRADIENT, PARAMETER, "there before the first step, and backward leaves a gradient in "   \
                               "its shape")                                                        \
    X(ONLY_WEIGHTS, PARAMETER, "read from a file, and the model that runs has no other weights")   \
    X(WORKING_COPY, PARAMETER, "a copy of weights that is trained or run in its own right")        \
    X(REPLACES_PARAMETER, PARAMETER, "takes the place of a parameter that is freed just after it")              \
    X(LEFT_BY_BACKWARD, GRADIENT, "allocated in backward, and still there when backward ended")    \
    X(GRADIENT_STORE, GRADIENT, "a flat buffer that the gradients live in")                        \
    X(GRADIENT_COPY, GRADIENT, "a full set of gradients in another precision, made after "         \
                               "backward")                                                         \
    X(EARLIER_GRADIENT, GRADIENT, "older than the recording, in a gradient's size, and freed "     \
                                  "before the next backward")                                      \
    X(OPTIMIZER_KEEPS, OPTIMIZER, "allocated by an optimizer, and kept from step to step")         \
    X(PARAMETER_TWIN, OPTIMIZER, "kept from step to step in a parameter's shape, and is not the "  \
                                 "parameter")                                                      \
    X(MADE_BY_UPDATE, OPTIMIZER, "made once, during an update, and kept from step to step")        \
    X(IDLE_COPY, OPTIMIZER, "a copy of the model that gets no gradients and is not run in each "   \
                            "step, as an average is")                                              \
    X(RESUMED_STATE, OPTIMIZER, "read from a file in a parameter's shape, for an optimizer that "  \
                                "then made no state of its own")                                   \
    X(SAVED, ACTIVATION, "allocated in forward, and freed by backward")                            \
    X(HELD_FROM_FORWARD, ACTIVATION, "allocated in forward, and held past the end of it")          \
    X(RECOMPUTED, ACTIVATION, "forward work inside backward, kept until backward used it")         \
    X(INFERENCE, ACTIVATION, "allocated in a forward pass that no backward pass follows")          \
    X(KV_CACHE, ACTIVATION, "set aside for the KV cache")                                          \
    X(AUTOCAST_WEIGHT, WEIGHT_CAST, "autocast's copy of a tensor in a parameter's shape")          \
    X(BATCH, INPUT, "made or moved to the GPU outside the model, for a forward pass")              \
    X(RESIDENT_DATA, INPUT, "kept on the GPU in the shape of a batch, or of the set that batches " \
                            "come from")                                                           \
    X(MODEL_OUTPUT, OUTPUT, "the last result of the model's forward pass")                         \
    X(LOSS, OUTPUT, "made by the loss, forward or backward, from the model's output")              \
    X(FORWARD_SCRATCH, TEMPORARY, "allocated in forward, and freed before backward began")         \
    X(HELD_UNSAVED, TEMPORARY, "made in forward and held for the rest of the step, though "        \
                               "autograd did not save it")                                         \
    X(INNER_GRADIENT, TEMPORARY, "autograd.grad() returned it, and the step went on")              \
    X(BACKWARD_SCRATCH, TEMPORARY, "allocated and freed within one backward pass")                 \
    X(OPTIMIZER_SCRATCH, TEMPORARY, "allocated and freed within one update")                       \
    X(SHORT_LIVED, TEMPORARY, "freed before the next forward or backward pass began")              \
    X(TRIAL, TEMPORARY, "the compiler made it to try a kernel out")                                \
    X(PASSED_AS_WEIGHT, PARAMETER, "passed to a compiled function among its weights")              \
    X(PASSED_AS_STATE, OPTIMIZER, "a compiled function takes or gives it as optimizer state")      \
    X(WEIGHTS_GRADIENT, GRADIENT, "the last that backward made in the size of a weight")           \
    X(COMPILED_RESULT, OUTPUT, "returned by a compiled function that runs the model")              \
    X(COMPILED_BLOCK, TEMPORARY, "XLA's one block for all that a function makes on its way: "      \
                                 "activations, gradients and scratch")                             \
    X(AUTOTUNING, WORKSPACE, "allocated while XLA compiled a function and tried kernels out")      \
    X(COLLECTIVE, COMMUNICATION, "allocated by the code that exchanges data between GPUs")         \
    X(LIBRARY_WORKSPACE, WORKSPACE, "allocated as a workspace for cuBLAS or cuDNN")
/* clang-format on */

enum verdict {
#define X(name, bucket, reason) VERDICT_##name,
    VERDICTS(X)
#undef X
    VERDICT_COUNT
};

static inline enum bucket verdict_bucket(enum verdict verdict)
{
    static const unsigned char buckets[] = {
#define X(name, bucket, reason) BUCKET_##bucket,
        VERDICTS(X)
#undef X
    };
    return buckets[verdict];
}

/* Whether a block with these enum block_role bits owes its verdict to what the framework was seen
 * to do, and not to a rule. */
bool verdict_is_observed(enum verdict verdict, unsigned roles);
const char *verdict_reason(enum verdict verdict, unsigned roles);
