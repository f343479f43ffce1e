/* Open addressing and not uthash, whose chains took a fifth of the report's time on a run with
 * many distinct shapes. */
#include "report/base/intern.h"

#include <string.h>

#include "report/base/memory.h"

#define FIRST_CAPACITY 16
/* 2^64 over the golden ratio, which spreads a word's low bits into its high ones. */
#define SPREAD UINT64_C(0x9e3779b97f4a7c15)

struct intern_key {
    uint32_t zero; /* ends the key before it, if that fills its last word */
    uint32_t size;
    uint64_t bytes[];
};

struct intern_entry {
    uint32_t hash;
    uint32_t number; /* the id plus one, or 0 in an empty one */
};

/* Keys lie in slabs, since a million small allocations cost more than their lookups. */
struct intern_slab {
    struct intern_slab *older;
    size_t words, used;
    uint64_t room[];
};

static uint32_t hash_of(const unsigned char *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, size - at);
        hash = (hash ^ word) * SPREAD;
        hash ^= hash >> 32;
    }
    return (uint32_t)(hash * SPREAD >> 32);
}

static bool is_key(const struct intern_key *kept, const void *key, size_t size)
{
    return kept->size == size && !memcmp(kept->bytes, key, size);
}

/* The key's entry, or the empty one where it belongs. */
static struct intern_entry *probe(const struct intern_table *table, const void *key, size_t size,
                                  uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct intern_entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->number ||
            (entry->hash == hash && is_key(table->keys[entry->number - 1], key, size)))
            return entry;
    }
}

static void grow(struct intern_table *table)
{
    struct intern_table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    table->entries = xcalloc(table->capacity, sizeof *table->entries);
    table->keys = xrealloc(table->keys, table->capacity, sizeof(struct intern_key *));
    for (size_t i = 0; i < old.capacity; i++) {
        size_t at = old.entries[i].hash;
        if (!old.entries[i].number)
            continue;
        while (table->entries[at & (table->capacity - 1)].number)
            at++;
        table->entries[at & (table->capacity - 1)] = old.entries[i];
    }
    free(old.entries);
}

static struct intern_key *keep(struct intern_table *table, const void *key, size_t size)
{
    size_t words = howmany(sizeof(struct intern_key) + size, sizeof(uint64_t));
    struct intern_slab *slab = table->slab;
    if (!slab || slab->words - slab->used <= words) {
        size_t room = words + table->capacity;
        slab = xcalloc(1, sizeof *slab + room * sizeof(uint64_t));
        slab->older = table->slab;
        slab->words = room;
        table->slab = slab;
    }
    struct intern_key *kept = (struct intern_key *)&slab->room[slab->used];
    slab->used += words;
    kept->size = (uint32_t)size;
    memcpy(kept->bytes, key, size);
    return kept;
}

struct interned intern(struct intern_table *table, const void *key, size_t size)
{
    if (table->count >= table->capacity / 4 * 3)
        grow(table);
    uint32_t hash = hash_of(key, size);
    struct intern_entry *entry = probe(table, key, size, hash);
    bool is_new = !entry->number;
    if (is_new) {
        table->keys[table->count++] = keep(table, key, size);
        *entry = (struct intern_entry){hash, table->count};
    }
    uint32_t id = entry->number - 1;
    return (struct interned){.id = id, .is_new = is_new, .key = table->keys[id]->bytes};
}

bool intern_find(const struct intern_table *table, const void *key, size_t size, uint32_t *id)
{
    const struct intern_entry *entry =
        table->count ? probe(table, key, size, hash_of(key, size)) : NULL;
    if (!entry || !entry->number)
        return false;
    *id = entry->number - 1;
    return true;
}

void intern_expect(const struct intern_table *table, const void *key, size_t size)
{
    if (table->count)
        __builtin_prefetch(&table->entries[hash_of(key, size) & (table->capacity - 1)]);
}

void intern_deinit(struct intern_table *table)
{
    for (struct intern_slab *slab = table->slab, *older = NULL; slab; slab = older) {
        older = slab->older;
        free(slab);
    }
    free(table->keys);
    free(table->entries);
    *table = (struct intern_table){0};
}
