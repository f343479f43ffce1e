/* Steps, phases and verdicts for TensorFlow and JAX. A graph runs its nodes in any order that their
 * inputs allow, and a compiled function shows no nodes at all, so the order of allocations tells
 * little. But each block has the Python frames that asked for its work, and calls are recorded. */
#pragma once

#include "report/model/origin.h"
#include "report/model/verdict.h"
#include "report/read/source.h"

#define MOST_UNDONATED_NAMES 4

/* Of a request: an allocation or a failure. */
struct label {
    uint8_t verdict, phase;
    uint8_t starts; /* enum event_start */
    bool begins_step;
};

/* A function that XLA compiled. */
struct compiled_function {
    const char *name;
    uint32_t stack;       /* of its largest block of temporaries, or else of its first block */
    uint64_t temporaries; /* that block's size */
    uint64_t calls;       /* that allocated */
    bool trains;
    /* The most weights and optimizer state that a call made beside those that it was given. */
    uint64_t held_twice;
    const char *undonated[MOST_UNDONATED_NAMES]; /* those arguments; NULL after the last */
};

struct labels {
    ARRAY(struct label) requests;
    ARRAY(struct compiled_function) functions;
    /* By shape. Elementwise kernels and XLA give their results none, so for a block of a weight's
     * size this has one with that weight's dtype and count of elements. */
    ARRAY(uint32_t) weight_shapes;
    uint32_t steps, backward_passes, forward_passes;
    uint32_t peak_step;
    uint64_t evidence; /* SEEN_ bits of all that was traced, whether or not it allocated */
    /* The most that was allocated while XLA tried kernels out, and at any other time. */
    uint64_t tuning_peak, work_peak;
};

/* Reads the events twice. `allocations` is how many the device has. */
void labels_find(struct labels *labels, struct source *source, size_t device,
                 const struct origins *origins, uint64_t allocations, uint64_t peak_event);
void labels_deinit(struct labels *labels);

/* Where a later reading has come to. All zeros is the start. */
struct label_reader {
    uint64_t requests;
    uint32_t step;
    uint8_t phase;
    ARRAY(uint8_t) verdicts; /* by slot; the caller frees it */
};

/* Fills in what model_walk() promises. Takes each event in order. */
void labels_apply(const struct labels *labels, struct label_reader *reader, struct event *event);
