/* A frame's names and line, from its code object. */
#include <stdio.h>

#include "preload/python/interpreter.h"
#include "preload/python/python.h"

#define INSTRUCTION_SIZE 2

static size_t encode_utf8(uint32_t letter, char *out)
{
    /* Python keeps the undecodable bytes of a path as these. */
    if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
        *out = (char)letter;
        return 1;
    }
    size_t length = letter < 0x800 ? 2 : letter < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, letter >>= 6)
        out[i] = (char)(0x80 | (letter & 0x3f));
    out[0] = (char)((0xf00 >> length) | letter);
    return length;
}

void python_copy_text(const char *str, char *out, size_t size)
{
    /* The state's bits: ascii 6, compact 5, bytes a letter 4 to 2. */
    const struct python_layout *layout = &python_interpreter.layout;
    unsigned state = (unsigned char)str[PYTHON_STR_STATE];
    unsigned width = state >> 2 & 7;
    const char *data = !(state & 0x20) ? pointer_at(str, layout->compact_data)
                       : state & 0x40  ? str + layout->ascii_data
                                       : str + layout->compact_data;
    size_t length = 0;
    for (size_t i = 0; data && width <= 4 && i < python_size_of(str) && length + 4 < size; i++) {
        uint32_t letter = 0;
        memcpy(&letter, data + i * width, width);
        length += encode_utf8(letter, out + length);
    }
    out[length] = '\0';
}

/* 3.9: pairs of steps, in bytes and in lines, each to the start of a line. */
static int line_by_starts(const uint8_t *table, const uint8_t *end, int line, intptr_t offset)
{
    for (; table + 1 < end && (offset -= table[0]) >= 0; table += 2)
        line += (int8_t)table[1];
    return line;
}

/* 3.10: pairs of a range's length in bytes and its step in lines, or -128 for no line. */
static int line_by_ranges(const uint8_t *table, const uint8_t *end, int line, intptr_t offset)
{
    for (; table + 1 < end && offset >= 0; table += 2) {
        if ((int8_t)table[1] != INT8_MIN)
            line += (int8_t)table[1];
        offset -= table[0];
    }
    return line;
}

/* Six bits a byte, and the sign in the lowest bit. */
static int signed_step(const uint8_t *at, const uint8_t *end)
{
    uint32_t value = 0;
    for (unsigned shift = 0; at < end && shift < 30; shift += 6) {
        value |= (uint32_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* Since 3.11: entries, of which only the first byte has its top bit set.
 *
 *     1 | form (4 bits) | instructions - 1 (3 bits) */
static int line_by_locations(const uint8_t *table, const uint8_t *end, int line, intptr_t offset)
{
    enum {
        SAME_LINE = 10,
        TWO_LINES_ON = 12,
        NO_COLUMNS,
        LONG_FORM
    };
    for (; table < end && offset >= 0; table++) {
        if (!(*table & 0x80))
            continue;
        int form = *table >> 3 & 15;
        if (form >= SAME_LINE && form <= TWO_LINES_ON)
            line += form - SAME_LINE;
        else if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_step(table + 1, end);
        offset -= ((*table & 7) + 1) * INSTRUCTION_SIZE;
    }
    return line;
}

/* Bytes from the first instruction. */
static intptr_t offset_of(const struct python_frame *frame)
{
    const struct python_layout *layout = &python_interpreter.layout;
    if (layout->minor >= PYTHON_INLINE_CODE_SINCE)
        return frame->position - (intptr_t)(frame->code + layout->code.size);
    return layout->minor == 9 ? frame->position : frame->position * INSTRUCTION_SIZE;
}

static uint32_t line_of(const struct python_frame *frame)
{
    const struct python_layout *layout = &python_interpreter.layout;
    const char *bytes = pointer_at(frame->code, layout->code.line_table);
    const uint8_t *table = (const uint8_t *)bytes + PYTHON_BYTES_DATA;
    int line = (layout->minor == 9    ? line_by_starts
                : layout->minor == 10 ? line_by_ranges
                                      : line_by_locations)(
        table, table + python_size_of(bytes), int_at(frame->code, layout->code.first_line),
        offset_of(frame));
    return line > 0 ? (uint32_t)line : 0;
}

/* Whether a qualified name is that of a function in this type's body, or in an ancestor's. */
static bool is_defined_in(const char *function, const char *type)
{
    const char *end = strrchr(function, '.');
    const char *dot = end ? memrchr(function, '.', (size_t)(end - function)) : NULL;
    const char *owner = dot ? dot + 1 : function;
    const char *ancestors = end ? pointer_at(type, PYTHON_TYPE_MRO) : NULL;
    for (size_t i = 0; ancestors && i < python_size_of(ancestors); i++) {
        const char *name = type_name(tuple_item(ancestors, i));
        if (!strncmp(name, owner, (size_t)(end - owner)) && !name[end - owner])
            return true;
    }
    return false;
}

static bool is_method(const struct python_frame *frame, const char *function)
{
    if (!frame->first_argument_type)
        return false;
    char name[16];
    const char *names = pointer_at(frame->code, python_interpreter.layout.code.local_names);
    python_copy_text(tuple_item(names, 0), name, sizeof name);
    return !strcmp(name, "self") || is_defined_in(function, frame->first_argument_type);
}

void python_type_ancestry(const char *type, char *out, size_t size)
{
    const char *ancestors = pointer_at(type, PYTHON_TYPE_MRO);
    char *end = stpcpy(out, " ");
    for (size_t i = 0; ancestors && i < python_size_of(ancestors); i++) {
        const char *name = type_name(tuple_item(ancestors, i));
        if (strlen(name) + 2 <= (size_t)(out + size - end))
            end = stpcpy(stpcpy(end, name), " ");
    }
}

static void describe_class(const char *type, struct python_place *place)
{
    snprintf(place->self_class, sizeof place->self_class, "%s", type_name(type));
    python_type_ancestry(type, place->self_ancestry, sizeof place->self_ancestry);
}

bool python_describe(const struct python_frame *frame, struct python_place *place)
{
    const struct python_layout *layout = &python_interpreter.layout;
    if (layout->code.first_traceable &&
        offset_of(frame) < int_at(frame->code, layout->code.first_traceable) * INSTRUCTION_SIZE)
        return false;
    place->self_class[0] = place->self_ancestry[0] = '\0';
    const char *name = pointer_at(frame->code, layout->code.name);
    python_copy_text(name, place->function, sizeof place->function);
    if (is_method(frame, place->function))
        describe_class(frame->first_argument_type, place);

    /* Where code has no qualified name, the class of `self` is the best stand-in for its own. */
    if (layout->minor < PYTHON_INLINE_CODE_SINCE && place->self_class[0]) {
        char *rest = stpcpy(stpcpy(place->function, place->self_class), ".");
        python_copy_text(name, rest, sizeof place->function - (size_t)(rest - place->function));
    }
    python_copy_text(pointer_at(frame->code, layout->code.file), place->file, sizeof place->file);
    place->line = line_of(frame);
    return true;
}
