/* A 64-bit hash, good enough to stand for what was hashed: among a million distinct things, the
 * chance that any two share a hash is 3 in 10^8. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The halves of a 128-bit product, folded. The constants (digits of pi and e) keep small numbers
 * and addresses from being zero factors. */
static inline uint64_t hash_pair(uint64_t first, uint64_t second)
{
    __uint128_t product = (__uint128_t)(first ^ UINT64_C(0x243f6a8885a308d3)) *
                          (second ^ UINT64_C(0xb7e151628aed2a6b));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_text(uint64_t seed, const char *text, size_t length)
{
    uint64_t hash = hash_pair(seed, length);
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, text + at, length - at < sizeof word ? length - at : sizeof word);
        hash = hash_pair(hash, word);
    }
    return hash;
}

/* As a key of a map, which cannot be 0. */
static inline uint64_t hash_key(uint64_t hash)
{
    return hash | 1;
}
