/* Reads memory that may not be there, by way of the kernel. For another library's structures, which
 * other threads may be freeing. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Forgets what was read: until the next call, memory is taken to stand still. False where the
 * system forbids such reading. */
bool peek_afresh(void);
/* Leaves zeros where it returns false. */
bool peek(uintptr_t address, void *out, size_t size);
/* 0 where there is none. */
uintptr_t peek_word(uintptr_t address);
