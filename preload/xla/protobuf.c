#include "preload/xla/protobuf.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_BYTES = 2,
    WIRE_32_BITS = 5,
};

bool protobuf_varint(struct bytes *bytes, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; bytes->size && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*bytes->at++;
        bytes->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool protobuf_next(struct bytes *message, struct field *field)
{
    uint64_t tag = 0, size = 0;
    if (!protobuf_varint(message, &tag))
        return false;
    *field = (struct field){.number = tag >> 3};
    enum wire_type type = tag & 7;
    if (type == WIRE_VARINT)
        return protobuf_varint(message, &field->value);
    if (type == WIRE_64_BITS || type == WIRE_32_BITS)
        size = type == WIRE_64_BITS ? 8 : 4;
    else if (type != WIRE_BYTES || !protobuf_varint(message, &size))
        return false;
    if (size > message->size)
        return false;
    if (type == WIRE_BYTES)
        field->bytes = (struct bytes){message->at, size};
    message->at += size;
    message->size -= size;
    return true;
}

struct field protobuf_find(struct bytes message, uint64_t number)
{
    FOR_EACH_FIELD (field, message, number)
        return field;
    return (struct field){0};
}
