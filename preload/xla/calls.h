/* The calls from Python into TensorFlow or JAX that are under way. Their work may be done on pool
 * threads, which have no Python frames, and belongs under the line that made the call. */
#pragma once

#include "preload/record.h"

struct call {
    const struct framework *framework;
    struct placement place;
    bool is_function; /* runs a graph or a compiled program, and is no single operator */
    uint32_t horizon; /* for TensorFlow: how many nodes had been traced when it first ran */
    const struct results *results; /* for JAX: what it may allocate, or NULL */
    struct call *older, *outer;    /* of any thread; of this one */
};

/* A function's call goes into the trace, with its name and enum trace_call_flag. The rest of `call`
 * is the caller's to fill in beforehand, and its Python frames are added here. */
void call_begin(struct call *call, const char *name, unsigned flags);
void call_end(struct call *call);

/* Declares `name`, to be begun at once, and to end with the scope. */
#define CALL(name) __attribute__((cleanup(call_end))) struct call name

/* Gives `look` the call that this thread works for, if there is one, while that cannot end. */
bool call_look(const struct framework *framework, void (*look)(const struct call *call, void *data),
               void *data);

/* This thread's Python frames, on the trace of any device. All zeros before there is one. */
struct placement place_of_thread(void);

/* `stack`, continued by a frame that stands for work of this name. `kind` is one of format.h's
 * TRACE_*_MARK. Call inside the tracer. */
uint32_t stack_with_work(uint32_t stack, const char *kind, const char *name, size_t length);

/* Writes a TRACE_CALL on every device. */
void call_record(const struct framework *framework, uint32_t stack, const char *name,
                 unsigned flags);

void calls_forget_parent(void);
