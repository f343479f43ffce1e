/* What the detectors share: a clock for the program's loops, and the moment that matters most. */
#pragma once

#include "report/analysis/usage/usage.h"

struct finding_kind {
    const char *name;
    unsigned traits;
    const char *figures[MOST_FIGURES];
};

struct context {
    struct device_report *device;
    bool loopless; /* the run shows no passes to tell its loops by */

    /* These describe the stretch of events that is being consumed. */
    uint64_t first_index;
    bool in_window;
    /* Rises with each backward pass and each forward pass that does not train, so a line in a loop
     * meets a new tick whenever it comes round, and a line in a model's layers does not. */
    uint32_t tick;
    bool inferring; /* the latest pass does not train */
    uint32_t step;  /* of the last event */
    uint32_t gaps;

    struct event failure; /* the latest EVENT_OUT_OF_MEMORY */
    bool died;            /* no pass has begun since then */
    /* These are set for the finish. */
    const struct finding_kind *kind; /* of the detector at work */
    const struct moment *worst;      /* the failure that the run died of, or else the peak */
    /* It stopped in what may be its first forward pass, even if that took many calls of modules. */
    bool stopped_in_first_forward;
};

/* A pass's first allocation, a failure and a gap only ever come first in a stretch. */
typedef void context_consumer(void *state, const struct context *context,
                              const struct event *events, size_t count);

/* One that reads no events has only `finish`. */
struct detector {
    /* Returns the working state, or NULL where the run cannot have this fault. */
    void *(*start)(const struct context *context);
    context_consumer *consume;
    /* Adds the findings, and frees the state. */
    void (*finish)(void *state, const struct context *context);
};

/* Defines the detector of a kind that reads no events, with the body that follows. */
#define DETECTOR(kind)                                                                             \
    static void detect_##kind(void *state, const struct context *context);                         \
    const struct detector kind##_detector = {.finish = detect_##kind};                             \
    static void detect_##kind(__attribute__((unused)) void *state, const struct context *context)

void context_init(struct context *context, struct device_report *device);
/* Cuts a batch into stretches, and leaves out what follows the window. */
void context_feed(struct context *context, const struct event *events, size_t count,
                  uint64_t first_index, context_consumer *consume, void *state);
/* Once the events and the usage analysis are through. */
void context_conclude(struct context *context);
/* Reads the events once more. For details that only a run with the fault should pay for. */
void context_revisit(const struct context *context, context_consumer *consume, void *state);

static inline uint64_t context_evidence(const struct context *context, uint32_t stack)
{
    return origin_of(context->device->origins, stack)->evidence;
}

static inline const struct shape *context_shape(const struct context *context, uint32_t shape)
{
    return &context->device->catalog->shapes.items[shape];
}

static inline uint64_t context_peak(const struct context *context)
{
    return context->device->model.totals.allocated.bytes;
}

/* Whether `bytes` is at least one of that many parts of the peak. */
static inline bool is_share_of_peak(const struct context *context, uint64_t bytes, unsigned parts)
{
    return bytes && bytes >= context_peak(context) / parts;
}

/* Less than a twentieth of the peak buys no larger batch, and is not worth a change of code. */
static inline bool is_worth_a_change(const struct context *context, uint64_t bytes)
{
    return is_share_of_peak(context, bytes, 20);
}

static inline bool passes_through(const struct context *context, uint32_t stack, const char *name)
{
    return stack_passes_through(context->device->catalog, stack, name);
}

/* "the peak" or "the failure". */
const char *worst_moment_name(const struct context *context);

/* A sentence for graphs that piled up before a first backward pass could show their use, or "". */
const char *advice_if_backward_is_due(const struct context *context);

/* The leading part of `stack` that ends at the user's line which called the model, or 0. */
uint32_t user_call_of(const struct context *context, uint32_t stack);

/* Returns a new finding of the detector's kind, located and without texts. It moves when the next
 * is added. */
struct finding *finding_add(const struct context *context, uint64_t bytes, uint32_t stack);
/* The same, but blames the line that called the model, with the model's own below it. */
struct finding *finding_add_at_call(const struct context *context, uint64_t bytes, uint32_t stack);
/* `name` is one of the kind's in kinds.def. */
void finding_set(struct finding *finding, const char *name, uint64_t value);
/* Sets the advice: `change` in the code, and the setting that replay favours, if any. In a run that
 * died, that is chosen for the failure alone. */
void finding_advise_setting(struct finding *finding, const struct context *context,
                            const char *change);

/* The bytes of the findings of this kind so far. */
uint64_t bytes_found(const struct context *context, const char *kind);
/* Whether an earlier detector found this kind: at this stack, or at any for 0. */
bool was_found(const struct context *context, const char *kind, uint32_t stack);
