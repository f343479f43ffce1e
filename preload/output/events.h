/* Encodes one device's events, and keeps the table of its live blocks that key frames need. One
 * thread at a time. */
#pragma once

#include "preload/base/map.h"
#include "preload/output/definitions.h"
#include "preload/output/sink.h"

/* When an event happens, and on which thread. */
struct moment {
    uint64_t microseconds; /* since the trace began */
    uint32_t thread;
    uint32_t flags; /* enum trace_thread_flag */
};

/* All about an allocation but its address, shape and moment. */
struct site {
    uint64_t bytes;
    const void *stream;  /* NULL for the default one */
    const void *context; /* whose end frees the block; not in the trace */
    uint32_t stack;
    uint32_t module; /* trace_module_number() of the innermost that is running, or 0 */
    uint16_t pool;
    uint8_t layer; /* enum trace_layer */
    uint8_t memory : 6, grad : 2;
};

/* Blocks of different spaces can have the same address. */
enum address_space {
    SPACE_TORCH = 1,
    SPACE_XLA, /* TensorFlow's and JAX's, whose pools lie apart */
    SPACE_CUDA,
};

static inline enum address_space space_of(enum trace_layer layer)
{
    if (layer == TRACE_LAYER_TORCH_TENSOR)
        return SPACE_TORCH;
    bool is_xla = layer == TRACE_LAYER_TENSORFLOW_TENSOR || layer == TRACE_LAYER_JAX_TENSOR;
    return is_xla ? SPACE_XLA : SPACE_CUDA;
}

#define ADDRESS_BITS 62

static inline uint64_t place_key(enum address_space space, uint64_t address)
{
    return (uint64_t)space << ADDRESS_BITS | (address & ((UINT64_C(1) << ADDRESS_BITS) - 1));
}

struct known_site {
    struct site site;
    uint64_t hash, requested;
    struct site_details *details; /* its own; NULL while the definitions have room */
    uint32_t shape;
};

/* The site that a caller had last time, which spares a lookup if it has it again. */
struct site_hint {
    uint64_t hash;
    uint32_t number, key_frame_count;
};

enum place_state {
    PLACE_EMPTY,
    PLACE_LIVE,
    PLACE_DEFERRED,
};

/* In `places`, the value is the place's number and the extra is its site above its state. */
#define PLACE_STATE_BITS 2
#define NO_SITE UINT32_MAX
/* In `serials`, a block's enum trace_role bits lie above this many. */
#define SERIAL_BITS 56

/* The epochs that the cap never drops: each layer's peak, then these. */
enum {
    KEEP_FAILURE = TRACE_LAYER_COUNT,
    KEEP_COUNT
};

struct event_writer {
    struct sink sink;
    struct moment last;
    struct map places, site_numbers;
    struct known_site *sites;
    uint64_t *serials;    /* by place: how many allocations came before its block */
    uint32_t *successors; /* by site: the one that came next last time, or NO_SITE */
    uint32_t previous_site, key_frame_count;
    bool is_key_frame_due;
    uint64_t allocations;
    struct layer_totals {
        /* `excess` is what the allocator counts beyond `bytes`. */
        int64_t bytes, excess, peak;
        uint64_t allocations;
    } layers[TRACE_LAYER_COUNT];

    uint64_t last_address;
    uint32_t site_capacity, serial_capacity;
    uint32_t table_limit; /* of places and of sites, until a key frame clears them out */
    uint32_t key_frame_chunks;
    /* Bytes of details: those that the last key frame kept, and those since. */
    uint64_t kept_details, new_details;
    uint32_t settings, layers_seen;
    struct map stream_numbers;
    struct epoch *kept[KEEP_COUNT];
};

bool events_init(struct event_writer *writer, int device);

/* Call as early as the address is known, to hide the wait for its entry. */
static inline void events_expect(const struct event_writer *writer, enum address_space space,
                                 uint64_t address)
{
    uint32_t home = map_home(&writer->places, place_key(space, address));
    __builtin_prefetch(
        (const void *)((uintptr_t)writer->places.entries + home * sizeof(struct map_entry)));
}

/* `hint` may be NULL. */
void events_alloc(struct event_writer *writer, const struct moment *moment, uint64_t address,
                  const struct site *site, const struct shape_key *shape, struct site_hint *hint);
/* Does nothing, and returns false, if no such block is live. With TRACE_DEFERS, the block waits for
 * events_completed(). `stack` may be 0. */
bool events_free(struct event_writer *writer, const struct moment *moment, enum address_space space,
                 uint64_t address, uint32_t stack);
void events_completed(struct event_writer *writer, const struct moment *moment, uint64_t address);
void events_failed(struct event_writer *writer, const struct moment *moment,
                   const struct site *site, const struct shape_key *shape);
/* Frees every block of the context. */
void events_free_context(struct event_writer *writer, const struct moment *moment,
                         const void *context);
void events_settings(struct event_writer *writer, const struct moment *moment, uint32_t text);
void events_mark(struct event_writer *writer, const struct moment *moment, uint32_t stack,
                 uint32_t text);
/* These two do nothing unless a block of PyTorch's is live at the address. The first returns
 * whether a role was news, and the second follows the allocation of the cast. */
bool events_role(struct event_writer *writer, uint64_t address, unsigned roles);
void events_cast(struct event_writer *writer, uint64_t source);
void events_graph(struct event_writer *writer, const struct moment *moment, uint32_t stack,
                  uint32_t graph, enum trace_graph_action action);
void events_call(struct event_writer *writer, const struct moment *moment, enum trace_layer layer,
                 uint32_t stack, uint32_t name, unsigned flags);
/* Does nothing, and returns false, unless a block of XLA's is live at the address. */
bool events_argument(struct event_writer *writer, uint64_t address, uint32_t position,
                     uint32_t name, bool is_donated);
/* A record about contexts or the device's memory. */
void events_record(struct event_writer *writer, const struct moment *moment, enum trace_record type,
                   const uint64_t *fields, size_t count);

/* The site of a live block, valid until the next event, or NULL. */
const struct known_site *events_find(const struct event_writer *writer, enum address_space space,
                                     uint64_t address);

void events_write_totals(struct event_writer *writer, int64_t allocated, int64_t reserved);

/* PyTorch's own totals after the last event. They are written where their distance from the trace's
 * sums has changed. */
static inline void events_totals(struct event_writer *writer, int64_t allocated, int64_t reserved)
{
    const struct layer_totals *tensors = &writer->layers[TRACE_LAYER_TORCH_TENSOR];
    const struct layer_totals *segments = &writer->layers[TRACE_LAYER_TORCH_SEGMENT];
    if (UNLIKELY(allocated != tensors->bytes + tensors->excess ||
                 reserved != segments->bytes + segments->excess))
        events_write_totals(writer, allocated, reserved);
}

static inline bool events_have_seen(const struct event_writer *writer, enum trace_layer layer)
{
    return writer->layers_seen >> layer & 1;
}
