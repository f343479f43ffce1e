/* Frames and stacks that the definitions have no room for. They get numbers that never reach the
 * file, and wait here for a site to spell them out in its own stream, which the cap can drop.
 *
 * Memory is bounded by generations: a number lasts for its own and the next. Callers hold the lock
 * of the definitions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/base/compiler.h"
#include "preload/format.h"

#define OVERFLOW_BIT (UINT32_C(1) << 31)

/* Rises with each generation. Whoever keeps numbers must forget them then. Needs no lock. */
extern HIDDEN unsigned overflow_generation;

/* These give 0 for a lack of memory. `type` is one of the two records that have a frame's texts. */
uint32_t overflow_frame(enum trace_record type, uint64_t position, const char *const *texts,
                        size_t count);
uint32_t overflow_stack(uint32_t caller, uint32_t frame);

/* The records that come before a site's own, each behind its size in two bytes. */
struct site_details {
    uint32_t size;
    uint8_t records[];
};

/* Spells out `stack` if it has OVERFLOW_BIT, and the shape if it has any fields. `cut_stack` stands
 * for outer frames that are forgotten or too many. The caller frees the result, which may be NULL.
 */
struct site_details *overflow_details(uint32_t stack, uint32_t cut_stack, const uint64_t *shape,
                                      size_t shape_fields);

/* For a forked child. */
void overflow_forget(void);
