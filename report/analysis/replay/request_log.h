/* What a program asked of the allocator, kept to be replayed many times.
 *
 * The log is cut into chunks at places that depend on its content, and equal chunks are stored
 * once: a training loop of any length takes the space of a few steps. What does not repeat goes to
 * a temporary file past LOG_MEMORY. */
#pragma once

#include <stdio.h>

#include "report/base/intern.h"
#include "report/base/memory.h"

#define LOG_MEMORY (UINT64_C(32) << 20)
#define CHUNK_LEAST_WORDS 16384
#define REQUEST_MOST_WORDS 7
#define CHUNK_MOST_WORDS (2 * CHUNK_LEAST_WORDS + REQUEST_MOST_WORDS)

/* `name` is a small number for a block, reused after its free. */
enum request_kind {
    /* These two have a short form. `address` is where the block really lay. */
    REQUEST_FREE,
    REQUEST_ALLOC,

    REQUEST_ARENA,       /* opens the next arena; `size` is 1 if it is private */
    REQUEST_SETTINGS,    /* `name` numbers the recorded settings */
    REQUEST_OUTSIDE,     /* from here on others hold `size` bytes of the device */
    REQUEST_ASLEEP,      /* from here on `size` reserved bytes take no room */
    REQUEST_EMPTY_CACHE, /* the program's own call; `name` is 1 if it is for a graph's sake */
    REQUEST_EMPTY_ARENA, /* a private pool is given up */
    REQUEST_FAILED,      /* the allocator could not find `size` bytes */
    REQUEST_REFUSED,     /* CUDA refused another library `size` bytes */

    /* What the real allocator did, for a replay that checks the model against it. */
    REQUEST_SAW_SEGMENT, /* the next allocation reserved this */
    REQUEST_SAW_RELEASE,
    REQUEST_SAW_GAP,   /* requests up to the next SAW_STATE did not happen as they stand */
    REQUEST_SAW_STATE, /* all blocks follow, in address order */
    REQUEST_SAW_BLOCK, /* `arena` holds a pool's number and the SAW_* flags */
};

enum {
    SAW_POOL_MASK = 0xffff,
    SAW_STATE_SHIFT = 16, /* two bits of enum block_state */
    SAW_EXPANDABLE = 1 << 18,
    SAW_FIRST_IN_SEGMENT = 1 << 19,
};

struct request {
    uint64_t size, address;
    uint32_t name, arena;
    enum request_kind kind;
};

struct log_chunk {
    uint32_t *words; /* NULL for one in the file */
    uint64_t offset;
    uint32_t length;
};

/* All zeros is an empty log. */
struct request_log {
    ARRAY(uint32_t) order; /* the log itself, as numbers of chunks */
    ARRAY(struct log_chunk) chunks;
    struct intern_table chunk_ids;
    uint64_t memory_used, file_size;
    FILE *file;
    bool file_failed;

    /* The chunk being written. It ends where the hash of the latest requests is least. */
    uint32_t length, cut;
    uint64_t hash, cut_hash;
    uint32_t words[CHUNK_MOST_WORDS];
};

void request_log_write_long(struct request_log *log, struct request request);
void request_log_cut(struct request_log *log);
/* After this the log is read-only, and any thread may read it. */
void request_log_finish(struct request_log *log);
void request_log_deinit(struct request_log *log);

/* A chunk's words, in `buffer` of CHUNK_MOST_WORDS if need be. NULL where the file fails. */
const uint32_t *request_log_chunk(const struct request_log *log, uint32_t chunk, uint32_t *buffer);

/* Short form:  [name:24 arena:6 0 kind:1], and for an allocation [size] [address / 512]
 * Long form:   [kind:30 1 0] [name] [arena] [size: 2 words] [address: 2 words] */
#define LONG_FORM 2

/* The part of an address that the short form keeps: enough to tell two on a device apart. */
static inline uint32_t address_digest(uint64_t address)
{
    return (uint32_t)(address >> 9);
}

static inline void request_log_advance(struct request_log *log, uint32_t words, uint64_t content)
{
    log->length += words;
    log->hash = (log->hash << 1) + content * UINT64_C(0x9e3779b97f4a7c15);
    if (log->length < CHUNK_LEAST_WORDS)
        return;
    if (log->hash < log->cut_hash || !log->cut) {
        log->cut_hash = log->hash;
        log->cut = log->length;
    }
    if (log->length >= 2 * CHUNK_LEAST_WORDS)
        request_log_cut(log);
}

static inline void request_log_write(struct request_log *log, struct request request)
{
    if (request.kind > REQUEST_ALLOC ||
        (request.name >> 24 | request.arena >> 6 | request.size >> 32)) {
        request_log_write_long(log, request);
        return;
    }
    uint32_t *words = log->words + log->length;
    uint32_t head = request.name << 8 | request.arena << 2 | request.kind;
    words[0] = head;
    words[1] = (uint32_t)request.size;
    words[2] = address_digest(request.address);
    request_log_advance(log, request.kind == REQUEST_ALLOC ? 3 : 1, head + (request.size << 24));
}

/* Returns where the next request starts. */
static inline const uint32_t *request_log_read(const uint32_t *words, struct request *request)
{
    uint32_t head = words[0];
    if (__builtin_expect(head & LONG_FORM, 0)) {
        *request = (struct request){.kind = (enum request_kind)(head >> 2),
                                    .name = words[1],
                                    .arena = words[2],
                                    .size = words[3] | (uint64_t)words[4] << 32,
                                    .address = words[5] | (uint64_t)words[6] << 32};
        return words + REQUEST_MOST_WORDS;
    }
    *request = (struct request){.kind = REQUEST_FREE, .name = head >> 8, .arena = head >> 2 & 63};
    if (!(head & REQUEST_ALLOC))
        return words + 1;
    request->kind = REQUEST_ALLOC;
    request->size = words[1];
    request->address = (uint64_t)words[2] << 9;
    return words + 3;
}

/* Folds a value into a running hash. Every bit of each changes about half of the result's. */
static inline uint64_t hash_in(uint64_t hash, uint64_t value)
{
    uint64_t mixed = (hash ^ value) * UINT64_C(0xff51afd7ed558ccd);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xc4ceb9fe1a85ec53);
    return mixed ^ mixed >> 29;
}
