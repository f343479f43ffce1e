/* What the stand-in driver exports besides the CUDA Driver API, mostly for the other stand-ins. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/doubts.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The profile's name. A tracer that finds this symbol knows that the GPU is simulated. */
const char *vramtrace_simulated_gpu(void);

/* Says on standard error, once for each name, that the simulated GPU lacks `function`. */
void vramtrace_sim_missing(const char *function);

/* Says once that something is not modelled. */
void vramtrace_sim_note(const char *text);

/*
 * Device memory is host address space that reads as zeros, unless something small was written
 * there. Whoever writes says so, and the bytes are wiped before their memory is reused. What a
 * program reads then never depends on where its allocator happened to put things.
 */
#define SIM_LARGEST_COPY ((size_t)1 << 20)

/* From the least known to the best. A result is known no better than any of its inputs. */
enum contents {
    CONTENTS_UNKNOWN, /* zeros, where a kernel would have left its result */
    CONTENTS_INEXACT,
    CONTENTS_FULL,   /* follows from assuming that a mask selects everything */
    CONTENTS_SPREAD, /* follows from assuming what topk and the like choose */
    CONTENTS_EXACT,  /* what a real GPU would hold */
};

static inline enum contents least_known(enum contents one, enum contents other)
{
    return one < other ? one : other;
}

bool vramtrace_sim_is_device(const void *address);

/* Host memory is always exact. A range that is unknown in part is inexact. */
enum contents vramtrace_sim_contents(const void *address, size_t size);

/* Says what a range of device memory holds from now on. CONTENTS_UNKNOWN wipes it. */
void vramtrace_sim_mark(const void *address, size_t size, enum contents contents);

/* A kernel that was not run would have changed this range. Its bytes stay. */
void vramtrace_sim_distrust(const void *address, size_t size);
/* The same for all that was written together with `address`. */
void vramtrace_sim_doubt(const void *address);

/* Zeros, for certain. But a kernel that is no operator of PyTorch's, such as one of Triton's, says
 * nothing of what it writes. If one runs before these are first read, they are taken to be its. */
void vramtrace_sim_mark_cleared(const void *address, size_t size);
/* TensorFlow's and JAX's kernels may write anywhere. From now on, each launch makes unknown all
 * that was written since the last, but for ranges of up to `spared` bytes. */
void vramtrace_sim_expect_foreign_kernels(size_t spared);

/* What the operator that this thread is running tells the driver about the copies that it makes. */
struct operator_hints {
    bool is_running;
    const int32_t *count; /* unless NULL, the answer to every read: a selection's length */
    enum {
        READS_BYTES,
        READS_FLOATS,
        READS_INTEGERS
    } reads;
    const char *shielded; /* copies and fills leave this range alone */
    size_t shielded_size;
};

struct operator_hints *vramtrace_sim_hints(void);

static inline bool is_shielded(const struct operator_hints *hints, const void *address)
{
    return (uintptr_t)address - (uintptr_t)hints->shielded < hints->shielded_size;
}

/* The script is about to allocate by a count of values that are known so well. */
void vramtrace_sim_sized_by(enum contents contents);

/* Whether the path of this thread's innermost Python frame has `part` in it. */
bool vramtrace_sim_runs_in(const char *part);

/* Whether any stream of this process is being captured into a graph. */
bool vramtrace_sim_is_capturing(void);

/* That of the process group which this thread is making, or 0. */
int *vramtrace_sim_group_size(void);

/* Has `listener` told of each place where an unknown value may have changed an allocation. */
void vramtrace_sim_on_doubt(doubt_listener *listener);
