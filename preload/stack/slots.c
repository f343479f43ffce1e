#include "preload/stack/slots.h"

#define WORD sizeof(uintptr_t)
/* The return address and the registers that an x86-64 function pushes first. */
#define PUSHED_WORDS 7
/* After the saved frame pointer. */
#define ORIGINS_RETURN_SLOT 1
/* Addresses fit in 48 bits, and on aarch64 the bits above hold a signature. */
#define SIGNATURE_BITS 16

/* A frame's words lie in [frame[0].sp, frame[1].sp). */
__attribute__((no_sanitize("address", "thread"))) static bool
holds(const struct native_frame *frame, uintptr_t slot, uintptr_t value)
{
    return slot >= frame[0].sp && slot < frame[1].sp && slot % WORD == 0 &&
           *(const uintptr_t *)slot << SIGNATURE_BITS == value << SIGNATURE_BITS;
}

/* A frame pointer points at the caller's, with the return address after it. */
static bool has_frame_pointer(const struct native_frame *frame)
{
    return holds(frame, frame->fp + WORD, frame[1].ip);
}

/* These return a slot's address, or 0. */
static uintptr_t return_slot(const struct native_frame *frame)
{
#if defined(__x86_64__)
    return holds(frame, frame[1].sp - WORD, frame[1].ip) ? frame[1].sp - WORD : 0;
#else
    return has_frame_pointer(frame) ? frame->fp + WORD : 0;
#endif
}

/* The nearest callee that changed the register must have saved it. */
static uintptr_t saved_frame_pointer_slot(const struct native_frame *innermost,
                                          const struct native_frame *frame)
{
    const struct native_frame *saver = frame - 1;
    while (saver > innermost && saver->fp == frame->fp)
        saver--;
    if (has_frame_pointer(saver) && holds(saver, saver->fp, frame->fp))
        return saver->fp;
    for (size_t i = 1; i <= PUSHED_WORDS; i++)
        if (holds(saver, saver[1].sp - i * WORD, frame->fp))
            return saver[1].sp - i * WORD;
    return 0;
}

__attribute__((no_sanitize("address", "thread"))) static bool
add_check(const uintptr_t *origin, uintptr_t slot, slot_check **next)
{
    uintptr_t words = (slot - (uintptr_t)origin) / WORD;
    if (!slot || words > UINT16_MAX)
        return false;
    *(*next)++ = (slot_check){origin[words], (uint16_t)words};
    return true;
}

size_t slots_learn(const uintptr_t *origin, const struct native_frame *frames, size_t count,
                   slot_check *checks)
{
    slot_check *next = checks;
    for (const struct native_frame *frame = frames; frame + 1 < frames + count; frame++) {
        if (frame > frames && has_frame_pointer(frame) &&
            !add_check(origin, saved_frame_pointer_slot(frames, frame), &next))
            return 0;
        if (!add_check(origin, return_slot(frame), &next))
            return 0;
    }
    if (next == checks)
        return 0;
    *next++ = (slot_check){.word = 0, .slot = ORIGINS_RETURN_SLOT};
    return (size_t)(next - checks);
}
