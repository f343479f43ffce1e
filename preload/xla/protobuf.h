/* Walks the fields of a serialised protocol buffer. Damage ends the walk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
    const char *at;
    size_t size;
};

struct field {
    uint64_t number;
    uint64_t value;     /* of a varint; else 0 */
    struct bytes bytes; /* of a text, a message or a packed list; else empty */
};

/* These two consume what they read. */
bool protobuf_varint(struct bytes *bytes, uint64_t *value);
bool protobuf_next(struct bytes *message, struct field *field);

/* The first of this number, or all zeros, which is also what a field left out means. */
struct field protobuf_find(struct bytes message, uint64_t number);

#define FOR_EACH_FIELD(name, message, wanted)                                                      \
    for (struct bytes rest_ = (message); rest_.size; rest_.size = 0)                               \
        for (struct field name; protobuf_next(&rest_, &name);)                                     \
            if (name.number == (wanted))
