/* Stretches of a device's address space that do not overlap, in address order. */
#pragma once

#include <stdbool.h>

#include "report/base/memory.h"
#include "report/read/event.h"

/* A change moves the items on its shorter side, so this many bounds the time that one takes. It is
 * 512 GiB in the allocator's smallest segments. */
#define RANGES_MAX ((size_t)1 << 18)

struct range {
    uint64_t start, end;
    uint64_t serial; /* the caller's own, like the tag */
    uint32_t stream;
    uint32_t tag; /* the caller's own */
    uint16_t pool;
    bool expandable;
};

/* All zeros is an empty set. */
struct ranges {
    struct range *items;
    size_t count;
    struct range *room; /* the items lie somewhere in it */
    size_t capacity;
};

void ranges_deinit(struct ranges *ranges);

/* The range of a segment event. Its tag is the event's stack. */
struct range range_of_segment(const struct event *event);

/* Replaces whatever it overlaps. Expandable neighbours of one stream and pool become one range,
 * which keeps the lower one's tag. Returns false, and adds nothing, past RANGES_MAX. */
bool ranges_add(struct ranges *ranges, struct range range);
void ranges_remove(struct ranges *ranges, uint64_t start, uint64_t end);

/* Replaces what `to` holds. */
void ranges_copy(struct ranges *to, const struct ranges *from);

/* The position of the first range that ends after `address`; the count where there is none. */
size_t ranges_after(const struct ranges *ranges, uint64_t address);
/* The range that holds `address`, or NULL. Valid until the next change. */
struct range *ranges_find(const struct ranges *ranges, uint64_t address);
