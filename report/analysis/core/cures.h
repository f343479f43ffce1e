/* How a change is made under each library that runs the loop or owns the model. */
#pragma once

#include <stdint.h>

enum cure {
    CURE_SMALLER_BATCH,
    CURE_LESS_STATE,
    CURE_BUCKET_VIEW,
    CURE_SLICED_LOSS,
    CURE_GATHER_ON_CPU,
    CURE_DROP_RESULTS,
    CURE_LOAD_ON_CPU,
    CURE_KEEP_16_BITS,
    CURE_FUSED_ADAMW,
    CURE_OPTIMIZER_OPTION, /* the detail is the option and the class */
    CURE_BF16,
    CURE_FP16,
    CURE_CHECKPOINTING,
    CURE_ACCUMULATION, /* the detail is the new batch size */
    CURE_ADAFACTOR,
    CURE_SHARDING, /* the detail is the repeated module */
};

/* The words of the first library that `evidence` shows, else the plain ones, else NULL. The caller
 * frees them. */
char *cure_words(enum cure cure, uint64_t evidence, const char *detail);
