#include "report/read/ranges.h"

#include <string.h>

struct range range_of_segment(const struct event *event)
{
    return (struct range){.start = event->address,
                          .end = event->address + event->bytes,
                          .stream = event->stream,
                          .tag = event->stack,
                          .pool = event->pool,
                          .expandable = event->flags & EVENT_EXPANDABLE};
}

size_t ranges_after(const struct ranges *ranges, uint64_t address)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
    size_t at = ranges_after(ranges, address);
    return at < ranges->count && ranges->items[at].start <= address ? &ranges->items[at] : NULL;
}

void ranges_deinit(struct ranges *ranges)
{
    free(ranges->room);
    *ranges = (struct ranges){0};
}

/* Leaves room on both sides, since CUDA's addresses may rise or fall. `from` may be `to`. */
void ranges_copy(struct ranges *to, const struct ranges *from)
{
    size_t margin = from->count / 2 + 8;
    struct ranges copy = {.count = from->count, .capacity = from->count + 2 * margin};
    copy.room = xrealloc(NULL, copy.capacity, sizeof *copy.room);
    copy.items = copy.room + margin;
    if (from->count)
        memcpy(copy.items, from->items, from->count * sizeof *copy.items);
    struct range *old = to->room;
    to->room = copy.room;
    to->items = copy.items;
    to->count = copy.count;
    to->capacity = copy.capacity;
    free(old);
}

static void insert_at(struct ranges *ranges, size_t at, struct range range)
{
    if (ranges->items == ranges->room ||
        ranges->items + ranges->count == ranges->room + ranges->capacity)
        ranges_copy(ranges, ranges);
    if (at < ranges->count / 2) {
        ranges->items--;
        memmove(ranges->items, ranges->items + 1, at * sizeof range);
    } else {
        memmove(&ranges->items[at + 1], &ranges->items[at], (ranges->count - at) * sizeof range);
    }
    ranges->count++;
    ranges->items[at] = range;
}

static void erase(struct ranges *ranges, size_t from, size_t to)
{
    struct range *items = ranges->items;
    if (from == to)
        return;
    if (from < ranges->count - to) {
        ranges->items += to - from;
        memmove(ranges->items, items, from * sizeof *items);
    } else {
        memmove(&items[from], &items[to], (ranges->count - to) * sizeof *items);
    }
    ranges->count -= to - from;
}

void ranges_remove(struct ranges *ranges, uint64_t start, uint64_t end)
{
    size_t from = ranges_after(ranges, start);
    if (from == ranges->count || start >= end)
        return;
    if (ranges->items[from].start < start) {
        struct range tail = ranges->items[from];
        ranges->items[from++].end = start;
        if (tail.end > end) {
            tail.start = end;
            insert_at(ranges, from, tail);
            return;
        }
    }
    size_t to = from;
    while (to < ranges->count && ranges->items[to].end <= end)
        to++;
    if (to < ranges->count && ranges->items[to].start < end)
        ranges->items[to].start = end;
    erase(ranges, from, to);
}

static void join_with_next(struct ranges *ranges, size_t at)
{
    if (at + 1 >= ranges->count)
        return;
    struct range *low = &ranges->items[at], *high = low + 1;
    if (low->end == high->start && low->expandable && high->expandable &&
        low->stream == high->stream && low->pool == high->pool) {
        low->end = high->end;
        erase(ranges, at + 1, at + 2);
    }
}

bool ranges_add(struct ranges *ranges, struct range range)
{
    if (ranges->count >= RANGES_MAX)
        return false;
    if (range.start >= range.end)
        return true;
    ranges_remove(ranges, range.start, range.end);
    size_t at = ranges_after(ranges, range.start);
    insert_at(ranges, at, range);
    join_with_next(ranges, at);
    if (at)
        join_with_next(ranges, at - 1);
    return true;
}
