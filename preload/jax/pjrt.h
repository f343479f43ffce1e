/* The little that the tracer uses of PJRT, the C interface between JAX and its CUDA plugin. Its
 * table and its structures only ever grow at the end. tests/xla holds this to XLA's own header. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Each function takes one structure, and returns an error that the caller destroys, or NULL. */
typedef void *pjrt_function(void *request);

#define PJRT_FUNCTIONS(X)                                                                          \
    X(Error_Destroy, 0)                                                                            \
    X(Client_Create, 10)                                                                           \
    X(Client_Compile, 20)                                                                          \
    X(Client_BufferFromHostBuffer, 22)                                                             \
    X(Executable_Destroy, 40)                                                                      \
    X(Executable_OptimizedProgram, 48)                                                             \
    X(LoadedExecutable_Destroy, 50)                                                                \
    X(LoadedExecutable_GetExecutable, 51)                                                          \
    X(LoadedExecutable_Execute, 55)                                                                \
    X(Buffer_ElementType, 59)                                                                      \
    X(Buffer_Dimensions, 60)                                                                       \
    X(Buffer_UnsafePointer, 73)                                                                    \
    X(Buffer_CopyToMemory, 92)                                                                     \
    X(Client_CreateAliasBuffer, 115)

enum pjrt_entry {
#define X(name, index) ENTRY_##name = (index),
    PJRT_FUNCTIONS(X)
#undef X
};

struct pjrt_head {
    size_t size;
    void *extensions;
};

struct pjrt_table {
    struct pjrt_head head, version_head;
    int major_version, minor_version;
    pjrt_function *functions[];
};

/* For any function that takes one object, and gives one word or nothing. */
struct pjrt_query {
    struct pjrt_head head;
    const void *object;
    void *answer;
};

struct pjrt_type_query {
    struct pjrt_head head;
    const void *buffer;
    int type;
};

struct pjrt_dims_query {
    struct pjrt_head head;
    const void *buffer;
    const int64_t *dims;
    size_t rank;
};

struct pjrt_program {
    struct pjrt_head head;
    char *code;
    size_t code_size;
    const char *format;
    size_t format_size;
};

/* The starts of two longer ones. */
struct pjrt_execution {
    struct pjrt_head head;
    const void *executable, *options;
    const void *const *const *arguments; /* by device */
    size_t device_count, argument_count;
};

struct pjrt_transfer {
    struct pjrt_head head;
    const void *client, *data;
    int type;
    const int64_t *dims;
    size_t rank;
};
