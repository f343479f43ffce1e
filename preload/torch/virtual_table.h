/* An object is hooked by giving it a copy of its virtual table. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "preload/stack/modules.h"

/* Well above the 60 or so that an allocator has. */
#define MAX_METHODS 192
/* The offset to the top and the type's information come before the first method. */
#define TABLE_PREFIX 2

/* The table's length is unknown, so more may be copied. Returns how many slots were. */
static inline size_t virtual_table_copy(void *copy[TABLE_PREFIX + MAX_METHODS], void **table)
{
    struct address_range segment = module_segment(table);
    size_t count =
        segment.size ? (segment.start + segment.size - (uintptr_t)table) / sizeof *table : 0;
    if (count > MAX_METHODS)
        count = MAX_METHODS;
    memcpy(copy, table - TABLE_PREFIX, (TABLE_PREFIX + count) * sizeof *table);
    return count;
}

/* Whether `part` is in the mangled name. */
static inline bool method_has_name(const void *method, const char *part)
{
    struct native_place *place = malloc(sizeof *place);
    bool has_name =
        place && module_describe((uintptr_t)method, place) && strstr(place->symbol, part);
    free(place);
    return has_name;
}
