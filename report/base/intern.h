/* Numbers distinct byte strings densely, in order of first sight. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty table. */
struct intern_table {
    struct intern_entry *entries;
    struct intern_key **keys; /* by id */
    struct intern_slab *slab; /* the newest */
    size_t capacity;          /* a power of two */
    uint32_t count;
};

struct interned {
    uint32_t id;
    bool is_new;
    /* The table's own copy, aligned for any integer and followed by a zero byte. */
    const void *key;
};

/* Keys are compared as bytes, so a struct must have no padding. Each is under 4 GiB. */
struct interned intern(struct intern_table *table, const void *key, size_t size);
bool intern_find(const struct intern_table *table, const void *key, size_t size, uint32_t *id);
/* Starts to fetch the place where a key belongs. In a large table that wait is most of a lookup. */
void intern_expect(const struct intern_table *table, const void *key, size_t size);
void intern_deinit(struct intern_table *table);
