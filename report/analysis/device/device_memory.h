/* The whole device, as nvidia-smi would show it: who took its memory from CUDA, and what is left
 * that no call explains. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/analysis/device/library.h"
#include "report/model/device_ledger.h"

/* A library, or a program, that took device memory from CUDA. */
struct owner {
    struct taker taker;
    bool is_allocator; /* the one whose tensors the rest of the report shows */
    bool is_outside;   /* its memory is in none of those figures */
    bool is_pool;      /* it took more than was asked of it, for tensors that do not show */
    uint64_t bytes;    /* at the moment shown; never what is asleep */
    uint64_t peak, allocations, largest_allocation;
    uint32_t stack; /* the one that held most; of those with a line of the user's, if any has one */
    struct location location;
};

struct kind_usage {
    uint64_t allocations, peak, at_end;
    struct location location; /* of the largest allocation */
};

struct device_memory {
    /* The moment shown is when this process held most, or a failure that nothing later outgrew. */
    bool at_failure;
    struct device_parts parts;
    uint64_t outside;             /* of this process's: the context and other libraries */
    ARRAY(struct owner) owners;   /* the most bytes first */
    uint64_t asleep, most_asleep; /* of the allocator's: at that moment, and at any */
    struct location sleep_location;
    /* Pinned and managed memory stand only here: neither need lie on the device. */
    struct kind_usage kinds[MEMORY_KIND_COUNT];

    /* Of the whole run, whatever the window. */
    bool had_context;
    uint32_t context_stack;
    uint64_t tensor_allocations;
};

extern const struct analysis device_memory_analysis;

/* The largest of the libraries, if together they hold most of what the process does. Or NULL. */
const struct owner *main_outsider(const struct device_memory *memory);

/* "linear", "pinned_host"...: the names that JSON uses. */
const char *memory_kind_name(enum memory_kind kind);

/* On a small device less matters. */
static inline bool is_notable(const struct device_report *device, uint64_t bytes, uint64_t floor)
{
    uint64_t total = device->info->total_bytes;
    return bytes >= floor || (total && bytes >= total / 10);
}
