/* Sizes in bytes, as people type and read them, whatever the locale. The report links this too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Reads `10GiB`, `10G`, `10 gib`, `1.5GB` (decimal) or plain bytes, or else writes why not. */
bool size_read(const char *text, uint64_t *bytes, char *complaint, size_t complaint_size);

struct size_text {
    char text[32];
};

/* "1.50 GiB" or "12.3 MiB", and KiB or B for what would round to nothing in MiB. */
struct size_text size_format(uint64_t bytes);

/* The same as a string that lasts to the end of the full expression, for printf's arguments. */
#define SIZE(bytes) (size_format(bytes).text)
