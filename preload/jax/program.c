#include "preload/jax/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Fields of xla/service/hlo.proto and xla/xla_data.proto. */
enum {
    CONFIGURED_MODULE = 1,
    MODULE_NAME = 1,
    MODULE_COMPUTATION = 3,
    MODULE_SIGNATURE = 4,
    MODULE_ENTRY_ID = 6,
    MODULE_ALIASES = 8,
    COMPUTATION_INSTRUCTION = 2,
    COMPUTATION_ID = 5,
    INSTRUCTION_OPCODE = 2,
    INSTRUCTION_METADATA = 7,
    INSTRUCTION_PARAMETER = 9,
    METADATA_NAME = 2,
    SIGNATURE_PARAMETER = 1,
    SIGNATURE_RESULT = 2,
    ALIASES_ENTRY = 1,
    ALIAS_PARAMETER = 2,
    SHAPE_TYPE = 2,
    SHAPE_DIMS = 3,
    SHAPE_ELEMENT = 4,
};

/* In the name of each operation that JAX derived for a backward pass. */
#define BACKWARD_SCOPE "transpose(jvp("

static const struct element_type {
    uint8_t in_program, in_buffer; /* xla::PrimitiveType, PJRT_Buffer_Type */
    uint8_t dtype, size;
} element_types[] = {
    {1, 1, TRACE_DTYPE_BOOL, 1},          {2, 2, TRACE_DTYPE_INT8, 1},
    {3, 3, TRACE_DTYPE_INT16, 2},         {4, 4, TRACE_DTYPE_INT32, 4},
    {5, 5, TRACE_DTYPE_INT64, 8},         {6, 6, TRACE_DTYPE_UINT8, 1},
    {7, 7, TRACE_DTYPE_UINT16, 2},        {8, 8, TRACE_DTYPE_UINT32, 4},
    {9, 9, TRACE_DTYPE_UINT64, 8},        {10, 10, TRACE_DTYPE_FP16, 2},
    {11, 11, TRACE_DTYPE_FP32, 4},        {12, 12, TRACE_DTYPE_FP64, 8},
    {16, 13, TRACE_DTYPE_BF16, 2},        {15, 14, TRACE_DTYPE_COMPLEX64, 8},
    {18, 15, TRACE_DTYPE_COMPLEX128, 16}, {19, 16, TRACE_DTYPE_FP8, 1},
    {20, 17, TRACE_DTYPE_FP8, 1},
};

/* Of no bytes where the type or the rank is not one that we know. */
static struct result result_of(uint64_t type, bool is_buffer, const int64_t *dims, size_t rank)
{
    struct result result = {.rank = (int)rank};
    for (size_t i = 0; i < LENGTH_OF(element_types) && rank <= RESULT_MAX_RANK; i++) {
        const struct element_type *row = &element_types[i];
        if (type != (is_buffer ? row->in_buffer : row->in_program))
            continue;
        result.dtype = row->dtype;
        result.bytes = row->size;
        for (size_t axis = 0; axis < rank; axis++)
            result.bytes *= (uint64_t)(result.dims[axis] = dims[axis]);
    }
    return result;
}

struct result result_of_buffer(int type, const int64_t *dims, size_t rank)
{
    return result_of((uint64_t)type, true, dims, rank);
}

static struct result read_shape(struct bytes shape)
{
    int64_t dims[RESULT_MAX_RANK + 1];
    size_t rank = 0;
    struct bytes packed = protobuf_find(shape, SHAPE_DIMS).bytes;
    for (uint64_t dim = 0; rank < LENGTH_OF(dims) && protobuf_varint(&packed, &dim);)
        dims[rank++] = (int64_t)dim;
    return result_of(protobuf_find(shape, SHAPE_TYPE).value, false, dims, rank);
}

static int compare_sizes(const void *left, const void *right)
{
    uint64_t first = ((const struct result *)left)->bytes;
    uint64_t second = ((const struct result *)right)->bytes;
    return (first > second) - (first < second);
}

/* Keeps what two results of one size agree on. */
static void merge(struct result *kept, const struct result *other)
{
    if (kept->dtype != other->dtype) {
        *kept = (struct result){.bytes = kept->bytes, .rank = -1};
    } else if (kept->rank != other->rank ||
               memcmp(kept->dims, other->dims, sizeof kept->dims) != 0) {
        int64_t elements = 1;
        for (int axis = 0; axis < other->rank; axis++)
            elements *= other->dims[axis];
        *kept = (struct result){kept->bytes, {elements}, 1, kept->dtype};
    }
}

static size_t count_fields(struct bytes message, uint64_t number)
{
    size_t count = 0;
    FOR_EACH_FIELD (field, message, number)
        count++;
    return count;
}

static bool read_results(struct results *results, struct bytes shape)
{
    struct result *items = calloc(count_fields(shape, SHAPE_ELEMENT) + 1, sizeof *items);
    if (!items)
        return false;
    size_t count = 0;
    FOR_EACH_FIELD (element, shape, SHAPE_ELEMENT)
        items[count++] = read_shape(element.bytes);
    if (!count)
        items[count++] = read_shape(shape);
    qsort(items, count, sizeof *items, compare_sizes);
    *results = (struct results){items, 1};
    for (size_t i = 1; i < count; i++) {
        if (items[i].bytes == items[results->count - 1].bytes)
            merge(&items[results->count - 1], &items[i]);
        else
            items[results->count++] = items[i];
    }
    return true;
}

const struct result *results_find(const struct results *results, uint64_t bytes)
{
    return bsearch(&(struct result){.bytes = bytes}, results->items, results->count,
                   sizeof *results->items, compare_sizes);
}

static void copy_text(char *text, size_t size, struct bytes from)
{
    snprintf(text, size, "%.*s", (int)(from.size < size ? from.size : size), from.at ?: "");
}

static bool is_text(struct bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && !memcmp(bytes.at, text, bytes.size);
}

static void name_arguments(struct program *program, struct bytes computation)
{
    FOR_EACH_FIELD (instruction, computation, COMPUTATION_INSTRUCTION) {
        struct bytes opcode = protobuf_find(instruction.bytes, INSTRUCTION_OPCODE).bytes;
        if (!is_text(opcode, "parameter"))
            continue;
        uint64_t position = protobuf_find(instruction.bytes, INSTRUCTION_PARAMETER).value;
        struct bytes metadata = protobuf_find(instruction.bytes, INSTRUCTION_METADATA).bytes;
        char name[256];
        copy_text(name, sizeof name, protobuf_find(metadata, METADATA_NAME).bytes);
        if (position < program->argument_count)
            program->arguments[position].name = define_text(name);
    }
}

struct program *program_create(struct bytes code, struct bytes format)
{
    struct bytes module =
        is_text(format, "hlo_with_config") ? protobuf_find(code, CONFIGURED_MODULE).bytes : code;
    struct bytes signature = protobuf_find(module, MODULE_SIGNATURE).bytes;
    struct program *program = calloc(1, sizeof *program);
    if (!program)
        return NULL;
    program->argument_count = count_fields(signature, SIGNATURE_PARAMETER);
    program->arguments = calloc(program->argument_count + 1, sizeof *program->arguments);
    if (!program->arguments ||
        !read_results(&program->results, protobuf_find(signature, SIGNATURE_RESULT).bytes)) {
        program_destroy(program);
        return NULL;
    }
    copy_text(program->name, sizeof program->name, protobuf_find(module, MODULE_NAME).bytes);
    program->differentiates =
        memmem(module.at, module.size, BACKWARD_SCOPE, strlen(BACKWARD_SCOPE));
    uint64_t entry = protobuf_find(module, MODULE_ENTRY_ID).value;
    FOR_EACH_FIELD (computation, module, MODULE_COMPUTATION)
        if (protobuf_find(computation.bytes, COMPUTATION_ID).value == entry)
            name_arguments(program, computation.bytes);
    FOR_EACH_FIELD (alias, protobuf_find(module, MODULE_ALIASES).bytes, ALIASES_ENTRY) {
        uint64_t position = protobuf_find(alias.bytes, ALIAS_PARAMETER).value;
        if (position < program->argument_count)
            program->arguments[position].is_donated = true;
    }
    return program;
}

void program_destroy(struct program *program)
{
    if (program) {
        free(program->arguments);
        free(program->results.items);
    }
    free(program);
}
