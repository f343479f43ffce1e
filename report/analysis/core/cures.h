/* How a change is made under each library that runs the loop or owns the model. */
#pragma once

#include <stdint.h>

enum cure {
    CURE_SMALLER_BATCH,
    CURE_LESS_STATE,
    CURE_BUCKET_VIEW,
    CURE_SLICED_LOSS,
    CURE_GATHER_ON_CPU,
    CURE_DROP_RESULTS, /* the detail is their holder */
    CURE_LOAD_ON_CPU,
    CURE_KEEP_16_BITS,
    CURE_FUSED_ADAMW,
    CURE_OPTIMIZER_OPTION, /* the detail is the option and the class */
    CURE_BF16,
    CURE_FP16,
    CURE_CHECKPOINTING,
    CURE_ACCUMULATION,  /* the details are the new batch size, and the passes of a step */
    CURE_FIRST_LAYERS,  /* which to checkpoint: "3 layers (Block)" */
    CURE_LOSS_IN_PARTS, /* how many */
    CURE_FUSED_ARGUMENT,
    CURE_DATA_PARALLEL,
    CURE_WEIGHT_COPIES,
    CURE_FROZEN_16_BITS, /* for these two, the 16-bit dtype */
    CURE_FROZEN_4_BITS,
    CURE_ADAFACTOR,
    CURE_SHARDING, /* the detail is the repeated module */
};

/* The words of the first library that `evidence` shows, else the plain ones, else NULL. The caller
 * frees them. */
char *cure_words(enum cure cure, uint64_t evidence, const char *detail);
char *cure_words_with(enum cure cure, uint64_t evidence, const char *detail, const char *second);
