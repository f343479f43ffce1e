/* Recognises a native stack without unwinding it, by the words that an unwinder would read.
 *
 * Take two stacks with the same innermost frame at the same address. That frame's size is set by
 * its code, so both keep its return address in the same slot; if the two agree, so do the next
 * frames' addresses, and so on outwards. A frame whose size can vary has a frame pointer, and then
 * the slot where its callee saved that is compared too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/stack/unwind.h"

#define SLOTS_IN_A_ROW 16

typedef struct __attribute__((packed)) {
    uintptr_t word; /* as it was found there: on aarch64, with its signature */
    uint16_t slot;  /* in words from the origin */
} slot_check;

/* `frames[0]` is the function whose frame address is `origin`. Stores up to two checks a frame, and
 * returns how many, or 0 for a stack that cannot be recognised this way. The last never passes, so
 * that matching needs no count until then. */
size_t slots_learn(const uintptr_t *origin, const struct native_frame *frames, size_t count,
                   slot_check *checks);

/* Stops at the first difference, so it reads no word that is not the stack's. The words belong to
 * other functions' frames, which a sanitizer would object to. */
__attribute__((no_sanitize("address", "thread"))) static inline bool
slots_match(const uintptr_t *origin, const slot_check *checks, size_t count)
{
    const slot_check *last = checks + count - 1;
    for (;; checks += SLOTS_IN_A_ROW) {
#pragma GCC unroll 16
        for (size_t i = 0; i < SLOTS_IN_A_ROW; i++)
            if (origin[checks[i].slot] != checks[i].word)
                return checks + i == last;
    }
}
