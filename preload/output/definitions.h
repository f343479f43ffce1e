/* Gives numbers to texts, frames, stacks and shapes, and writes each at first sight. Any thread may
 * call these, but they share one lock: callers keep caches of their own.
 *
 * Memory is bounded by forgetting, after which a thing is written again under a new number.
 * Definitions are never dropped, so they may take only a part of the file's cap. Beyond that, new
 * frames and stacks get numbers from overflow.h, and texts and shapes the number 0. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/output/overflow.h"

struct shape_key {
    uint64_t requested; /* 0 where unknown */
    const int64_t *dims;
    int rank; /* -1 where unknown */
    enum trace_dtype dtype;
    uint32_t number; /* of a shape that is defined already and stands for the rest, or 0 */
};

/* Takes the file's first chunk. */
bool definitions_open(void);
/* Nothing is written once this has returned. */
void definitions_close(void);
/* For a forked child. */
void definitions_forget(void);

/* `text` may be NULL, and is cut at TRACE_MAX_TEXT. */
uint32_t define_text(const char *text);
uint32_t define_python_frame(const char *function, const char *file, uint32_t line,
                             const char *self_class, const char *self_ancestry);
uint32_t define_native_frame(const char *symbol, const char *module, uint64_t offset);
uint32_t define_stack(uint32_t caller, uint32_t frame);
uint32_t define_shape(const struct shape_key *shape);

/* A stack's number for a record's field: its own, or for one in the overflow that of a lone mark.
 */
uint32_t stack_in_file(uint32_t stack);
/* What a site must spell out, or NULL. `shape` is NULL if it has a number. The caller frees it. */
struct site_details *define_details(uint32_t stack, const struct shape_key *shape);
/* Tells the user that some site had to do without its details. */
void definitions_note_loss(void);

/* Whether so many more bytes of records would leave the stream within that many sixteenths of the
 * cap. Stacks need the first five. */
bool definitions_have_room(uint64_t bytes, unsigned sixteenths);
/* A record of the definitions stream that gets no number. */
void define_record(enum trace_definition type, const uint64_t *fields, size_t count);
