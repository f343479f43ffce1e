/* What hooks call to put something in the trace.
 *
 * Every function here may be called from any thread, before the library's constructor and after
 * its destructor. None fails, throws, calls CUDA, takes the GIL or changes errno. The trace file
 * is made by the first allocation, refusal or context; descriptions and notes wait for it. Each
 * event gets its time, thread and stack (without the tracer's own frames) by itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/base/compiler.h"
#include "preload/format.h"
#include "preload/framework.h"

/* False once tracing is off, and while this thread is inside one of the functions below. A hook
 * then only forwards its call. Nothing breaks if it records anyway. */
bool record_is_wanted(void);

struct cuda_memory {
    int device;
    enum trace_memory kind;
    /* Names the memory until its free: a pointer, or an array's handle. For virtual memory it is
     * the first mapping's address, and the allocation is recorded when that is made, because the
     * pages of PyTorch's expandable segments are told by where they lie. */
    uint64_t address;
    uint64_t bytes;
    const void *stream;  /* for stream-ordered memory; else NULL */
    const void *context; /* the context whose end frees it, or NULL */
    bool is_segment;     /* that other code made for record_allocator() */
};

/* Call after the real call. Whether the memory is a framework's segment is told from the stack. */
void record_cuda_alloc(const struct cuda_memory *memory);
/* CUDA had no memory for this request. `address` is unused. */
void record_cuda_refused(const struct cuda_memory *memory);
/* Call before the real call. `device` is only where to look first, and may be -1. An address that
 * is not live is ignored. Returns whether it was live, and then fills in `freed` unless NULL. */
bool record_cuda_free(int device, uint64_t address, struct cuda_memory *freed);

/* The framework whose allocator is at work on this thread, or NULL. */
const struct framework *record_allocator(void);

/* A segment is asleep while its pages are unmapped behind its allocator's back. Each of these
 * returns whether a segment at that address is now in that state, and ignores any other address. */
bool record_sleep(int device, uint64_t address);
bool record_wake(int device, uint64_t address);
bool record_has_asleep(int device);

/* `bytes` is the free memory that the creation took, or 0 for unknown. */
void record_context_create(int device, uint64_t bytes);
/* Also records a free for each allocation that named `context`. */
void record_context_destroy(int device, const void *context);

struct device_description {
    const char *name, *uuid; /* NULL where unknown; the UUID as nvidia-smi prints it */
    uint64_t total_bytes;
    int compute_major, compute_minor;
    bool is_system_memory; /* the operating system manages it, and keeps its page cache there */
};

/* The last description of a device counts. */
void record_device(int device, const struct device_description *description);
/* The whole device has `free_bytes` free. `process_bytes` is this process's use, or 0. */
void record_device_memory(int device, uint64_t free_bytes, uint64_t process_bytes);

/* A fact about the run, such as TRACE_FACT_DRIVER or TRACE_FACT_SIMULATED_GPU. The last counts. */
void record_fact(enum trace_fact fact, const char *text);
/* A sentence for the user about what the trace lacks. The same text is written once. */
void record_note(const char *text);

/* An allocator frees a block that another stream uses by recording an event, and takes it back when
 * the event is done. Call the first after each successful cudaEventRecord[WithFlags], with
 * CALLER(), and the second after each cudaEventQuery or cudaEventSynchronize that succeeds. */
void record_event_recorded(const void *event, const void *caller);
void record_event_done(const void *event);

/* A block of a framework's allocator. */
struct tensor_block {
    int device;
    uint64_t address; /* 0 for a request that failed */
    uint64_t bytes;
    uint64_t requested; /* 0 where unknown */
    const int64_t *dims;
    int rank; /* -1 where unknown */
    enum trace_dtype dtype;
};

void record_tensor(const struct framework *framework, const struct tensor_block *block);
/* As record_cuda_free(). */
void record_tensor_free(const struct framework *framework, int device, uint64_t address);
