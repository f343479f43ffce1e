/* The one way to take values from untrusted bytes. A read past the end gives zero and sets
 * `failed`, which stays set, so a parser may check once for each record. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *start, *at, *end;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    return (struct cursor){.start = bytes, .at = bytes, .end = bytes + size};
}

static inline size_t cursor_offset(const struct cursor *cursor)
{
    return (size_t)(cursor->at - cursor->start);
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

/* The next `size` bytes, or NULL. */
static inline const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size)
{
    if (__builtin_expect(size > cursor_left(cursor), 0)) {
        cursor->failed = true;
        return NULL;
    }
    cursor->at += size;
    return cursor->at - size;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
    const uint8_t *byte = cursor_bytes(cursor, 1);
    return byte ? *byte : 0;
}

/* An unsigned integer of up to 8 bytes, the lowest first. */
static inline uint64_t cursor_little_endian(struct cursor *cursor, unsigned size)
{
    const uint8_t *bytes = cursor_bytes(cursor, size);
    uint64_t value = 0;
    for (unsigned i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

/* LEB128: seven bits a byte, the lowest first; a set top bit means that more follow. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    const uint8_t *at = cursor->at;
    if (__builtin_expect(at < cursor->end && *at < 0x80, 1))
        return *cursor->at++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && at < cursor->end; shift += 7) {
        value |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            cursor->at = at;
            return value;
        }
    }
    cursor->at = at;
    cursor->failed = true;
    return 0;
}
