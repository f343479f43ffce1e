/* A radix sort, since qsort() on a million blocks took a third of the report's time. */
#include <stdint.h>
#include <string.h>

#include "report/base/memory.h"

#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS)

struct keyed {
    uint64_t key;
    size_t position;
};

static void deal(const struct keyed *from, struct keyed *to, size_t count, int shift)
{
    size_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 0; digit < DIGITS; digit++)
        starts[digit + 1] += starts[digit];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
}

void sort_by_key(void *items, size_t count, size_t size, size_t key_offset)
{
    char *bytes = items;
    AUTO_FREE struct keyed *both = xrealloc(NULL, count, 2 * sizeof *both);
    struct keyed *keys = both, *spare = both + count;
    uint64_t varying = 0;
    size_t falls = 0;
    for (size_t i = 0; i < count; i++) {
        keys[i].position = i;
        memcpy(&keys[i].key, bytes + i * size + key_offset, sizeof keys[i].key);
        varying |= keys[i].key ^ keys[0].key;
        falls += i && keys[i].key < keys[i - 1].key;
    }
    if (!falls)
        return;
    while (varying) {
        int shift = __builtin_ctzll(varying);
        deal(keys, spare, count, shift);
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
        struct keyed *dealt = spare;
        spare = keys;
        keys = dealt;
    }
    AUTO_FREE char *before = memcpy(xrealloc(NULL, count, size), items, count * size);
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + i * size, before + keys[i].position * size, size);
}
