/* What a frame says about the work below it. These are hints: lifetimes and shapes decide. */
#pragma once

#include "report/read/catalog.h"

#define EVIDENCE(bit) (UINT64_C(1) << (bit))

/* What the program is doing. An inner activity ends the outer one. */
#define SEEN_MODULE_CALL EVIDENCE(0)
#define SEEN_BACKWARD EVIDENCE(1)
#define SEEN_OPTIMIZER EVIDENCE(2)
#define SEEN_RECOMPUTE EVIDENCE(3) /* a checkpointed forward, run again for backward */

/* Making a model. */
#define SEEN_MODULE_INIT EVIDENCE(4)
#define SEEN_MODULE_MOVE EVIDENCE(5) /* .cuda(), .to(), .half() */
#define SEEN_MODEL_LOAD EVIDENCE(6)  /* from_pretrained, adapters, sharding */
#define SEEN_TORCH_LOAD EVIDENCE(7)
#define SEEN_DEEPCOPY EVIDENCE(8)
#define SEEN_AVERAGING EVIDENCE(9)

/* Parts of a step. */
#define SEEN_BACKWARD_SEED EVIDENCE(10)
#define SEEN_ZERO_GRAD EVIDENCE(11)
#define SEEN_ADAM EVIDENCE(12)
#define SEEN_GRADIENT_CARE EVIDENCE(13) /* clipping, and GradScaler's unscaling */
#define SEEN_CHECKPOINT EVIDENCE(14)
#define SEEN_CUSTOM_FUNCTION EVIDENCE(15) /* its forward runs with grad mode off */
#define SEEN_LOSS EVIDENCE(16)
#define SEEN_CLASSIFIER_LOSS EVIDENCE(17)
#define SEEN_BATCH_LOADING EVIDENCE(18)
#define SEEN_GENERATION EVIDENCE(19)
#define SEEN_COMMUNICATION EVIDENCE(20)
#define SEEN_DDP_BUCKET EVIDENCE(21)
#define SEEN_GRADIENT_STORE EVIDENCE(22) /* a framework's own home for gradients */
#define SEEN_WORKSPACE EVIDENCE(23)
#define SEEN_AUTOCAST EVIDENCE(24)
#define SEEN_CUDNN EVIDENCE(25)
#define SEEN_MATMUL EVIDENCE(26) /* convolutions too, forward or backward */
#define SEEN_ATTENTION EVIDENCE(27)
#define SEEN_MLP EVIDENCE(28)
#define SEEN_NORM EVIDENCE(29)
#define SEEN_EMBEDDING EVIDENCE(30)
#define SEEN_MATH_ATTENTION EVIDENCE(31) /* no fused kernel took the call */

/* The kind of operator that Python called. */
#define SEEN_OP_FILL EVIDENCE(32) /* zeros, empty, arange */
#define SEEN_OP_RANDOM EVIDENCE(33)
#define SEEN_OP_LIKE EVIDENCE(34) /* zeros_like, clone */
#define SEEN_OP_COPY EVIDENCE(35) /* to another device or dtype */
#define SEEN_OP_GATHER EVIDENCE(36)
#define SEEN_OP_EMPTY EVIDENCE(37)
#define SEEN_OP_DERIVED EVIDENCE(50) /* from another tensor on the GPU: cat, clone, a cast */
#define SEEN_RESULT EVIDENCE(51)     /* made in another tensor's likeness, as no workspace is */

#define SEEN_COMPILING EVIDENCE(52) /* the compiler tries kernels out */
#define SEEN_WRAPPER EVIDENCE(38)   /* for a tensor that wraps others: a DTensor, or torch.func's */
#define SEEN_KV_CACHE EVIDENCE(39)

/* Frameworks, whose own options advice should name. */
#define SEEN_HF_TRAINER EVIDENCE(40)
#define SEEN_LIGHTNING EVIDENCE(41)
#define SEEN_DEEPSPEED EVIDENCE(42)
#define SEEN_FSDP EVIDENCE(43)
#define SEEN_DDP EVIDENCE(44)
#define SEEN_TRANSFORMERS EVIDENCE(45)
#define SEEN_PEFT EVIDENCE(46)
#define SEEN_COMPILED EVIDENCE(47)
#define SEEN_ACCELERATE EVIDENCE(48)
#define SEEN_DIFFUSERS EVIDENCE(49)

/* Serving. */
#define SEEN_SERVER EVIDENCE(53)
#define SEEN_SERVER_START EVIDENCE(54) /* profiling, sizing the cache, warming up, capturing */

/* TensorFlow and JAX. */
#define SEEN_TENSORFLOW EVIDENCE(58)
#define SEEN_JAX EVIDENCE(59)
#define SEEN_TAPE EVIDENCE(60) /* JAX records the work for a backward pass */
#define SEEN_GRAPH_NODE EVIDENCE(61)
#define SEEN_TUNING EVIDENCE(62)
#define SEEN_MIRRORED EVIDENCE(63) /* a tf.distribute strategy runs the step */

#define SEEN_ACTIVITY (SEEN_MODULE_CALL | SEEN_BACKWARD | SEEN_OPTIMIZER | SEEN_RECOMPUTE)
#define SEEN_MODEL_MAKING (SEEN_MODULE_INIT | SEEN_MODULE_MOVE | SEEN_MODEL_LOAD)
#define SEEN_OP_CREATION (SEEN_OP_FILL | SEEN_OP_RANDOM | SEEN_OP_LIKE | SEEN_OP_COPY)

/* Below the frame, evidence is `(above & ~clear) | set`. */
struct frame_evidence {
    uint64_t set, clear;
};

struct frame_evidence frame_evidence(const struct frame *frame);

/* The SEEN_OP_ bits of an ATen operator's name, such as `zeros_like`. */
uint64_t operator_evidence(const char *name);

/* Whether `words`, which has a space before and after each, holds `word`. */
bool has_word(const char *words, const char *word);
