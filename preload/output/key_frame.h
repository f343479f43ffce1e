/* Key frames, and the parts of the encoding that they share with events. */
#pragma once

#include "preload/output/events.h"

/* How many places or sites may go unused before a key frame clears them out. */
#define SPARE_TABLE_ENTRIES 24000

static inline uint64_t place_address(const struct map_entry *place)
{
    return place->key & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

static inline enum place_state place_state(const struct map_entry *place)
{
    return place->extra & ((1 << PLACE_STATE_BITS) - 1);
}

static inline uint32_t place_site(const struct map_entry *place)
{
    return place->extra >> PLACE_STATE_BITS;
}

/* Stores the one or two fields that tell an address, and returns how many. */
size_t address_fields(struct event_writer *writer, uint64_t address, uint64_t *fields);
/* Gives a site the next number, takes over its details, and writes it. NO_SITE on failure. */
uint32_t site_add(struct event_writer *writer, const struct known_site *site);

/* Writes the whole live state, and numbers places and sites afresh without the unused ones. */
void key_frame_write(struct event_writer *writer);
