/* What a compiled program takes and gives, from its HloModuleProto. */
#pragma once

#include "preload/record.h"
#include "preload/xla/protobuf.h"

#define RESULT_MAX_RANK 8

struct result {
    uint64_t bytes;
    int64_t dims[RESULT_MAX_RANK];
    int rank; /* -1 where unknown */
    enum trace_dtype dtype;
};

/* By rising size, and one of each size: only that tells which of them a block is. */
struct results {
    struct result *items;
    size_t count;
};

struct argument {
    uint32_t name; /* a text in the trace: "params['Dense_0']['kernel']" */
    bool is_donated;
};

struct program {
    char name[128];
    bool differentiates;
    struct argument *arguments;
    size_t argument_count;
    struct results results;
};

/* NULL for a lack of memory. Call inside the tracer, once the trace is open. */
struct program *program_create(struct bytes code, struct bytes format);
void program_destroy(struct program *program);

/* `type` is a PJRT_Buffer_Type. */
struct result result_of_buffer(int type, const int64_t *dims, size_t rank);
/* NULL where none has this size. */
const struct result *results_find(const struct results *results, uint64_t bytes);
