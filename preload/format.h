/* The trace format. docs/trace-format.md describes it. A released number never changes. */
#pragma once

#include <stdint.h>

/* A trace is a row of equal chunks. Each belongs to one stream of records: the definitions, or one
 * device's events. The first chunk starts with the file's header. Fixed-size numbers are
 * little-endian, and the fields of records are LEB128 varints. */
#define TRACE_MAGIC "VRAMTRC\n"
#define TRACE_MAGIC_SIZE 8
/* Rises only when an older reader would misread a trace. New types of record, and new fields at the
 * end of a record, leave it alone. */
#define TRACE_VERSION 1

/* The tracer stays within these, and a reader refuses a file that does not. */
#define TRACE_MIN_CHUNK (UINT32_C(1) << 12)
#define TRACE_MAX_CHUNK (UINT32_C(1) << 20)
#define TRACE_MAX_DEVICES 256
#define TRACE_MAX_TEXT 4096
#define TRACE_MAX_STACK_DEPTH 4096
#define TRACE_MAX_RANK 64
#define TRACE_MAX_DOUBTS 256
#define TRACE_MAX_DEFINITIONS (UINT32_C(1) << 25) /* of each kind */
#define TRACE_MAX_PLACES (UINT32_C(1) << 26)      /* and sites, between two key frames */
#define TRACE_MAX_BLOCK (UINT64_C(1) << 50)
/* And threads, and pools. The last number stands for all others. */
#define TRACE_MAX_STREAMS 65536
#define TRACE_MAX_GRAPHS 65536

enum trace_state {
    TRACE_RUNNING, /* or killed */
    TRACE_EXITED,
    TRACE_ABANDONED, /* the tracer failed, and the process went on without it */
};

struct trace_header {
    char magic[TRACE_MAGIC_SIZE];
    uint32_t version;
    uint32_t chunk_size;
    uint64_t start_unix_ns;
    uint64_t job; /* the same for processes that one command started */
    int32_t pid;
    int32_t rank, world_size; /* -1 where there is none */
    uint32_t state;           /* enum trace_state */
    uint64_t length;          /* of the file, unless TRACE_RUNNING */
    int32_t exit_status;      /* -1 where unknown */
    uint32_t milliseconds;    /* from the start to the exit; 0 where unknown */
};

/* 0 where unknown. */
static inline uint64_t trace_exit_unix_ns(const struct trace_header *header)
{
    return header->state == TRACE_EXITED && header->milliseconds
               ? header->start_unix_ns + header->milliseconds * UINT64_C(1000000)
               : 0;
}

#define TRACE_STREAM_DEFINITIONS 0
#define TRACE_STREAM_OF_DEVICE(index) (1 + (index))
#define TRACE_CHUNK_STARTS_EPOCH 1 /* can be read without the chunk before it */

struct trace_chunk {
    uint32_t used; /* bytes of whole records after this header; 0 in a chunk that is not in use */
    uint16_t stream;
    uint16_t flags;
    uint64_t sequence; /* within the stream, from 0. A hole is a gap */
};

_Static_assert(sizeof(struct trace_header) == 64 && sizeof(struct trace_chunk) == 16, "no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they lie");

/* Every record starts with one varint, its head:
 *
 *     type  | 0 0    length, then that many bytes of fields
 *     place | 0 1    a free:         microseconds
 *     place | 1 0    an allocation:  [address] microseconds
 *     place | 1 1    an allocation:  site [address] microseconds
 *
 * A place is an address, and a site is all else about an allocation. Both are numbered in order of
 * first sight since the last key frame, and the address is there when the place is new. Without a
 * site, it is the one that followed the previous allocation's site last time. */
#define TRACE_FORM_BITS 2
enum trace_form {
    TRACE_FORM_TYPED,
    TRACE_FORM_FREE,
    TRACE_FORM_ALLOC_AS_BEFORE,
    TRACE_FORM_ALLOC,
};

/* An address is told from the previous one that was written:
 *
 *     zigzag(difference / 256) | 0
 *     1, then the whole address as a varint */
#define TRACE_ADDRESS_UNIT 256
#define TRACE_ADDRESS_WHOLE 1

static inline uint64_t trace_zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t trace_unzigzag(uint64_t value)
{
    return (int64_t)((value >> 1) ^ -(value & 1));
}

/* The definitions stream. Texts, frames, stacks and shapes are numbered from 1 in order, each kind
 * by itself, and 0 is the empty one. */
enum trace_definition {
    TRACE_TEXT = 1,     /* the bytes themselves */
    TRACE_PYTHON_FRAME, /* function, file, line, class of self, its ancestry */
    TRACE_NATIVE_FRAME, /* symbol, module, offset in the module where there is no symbol */
    TRACE_STACK,        /* how many stacks back the caller is, frame */
    TRACE_SHAPE,        /* requested bytes, dtype, rank + 1 or 0 for unknown, each dimension */
    TRACE_FACT,         /* enum trace_fact, text */
    TRACE_NOTE,         /* text */
    /* Index, name, UUID, total bytes, compute capability major and minor, and whether the operating
     * system manages the memory. */
    TRACE_DEVICE,
    TRACE_LAYER_SEEN, /* device, enum trace_layer */
    TRACE_OVERFLOWED, /* no fields. Some sites have details */
    /* Device, microseconds, enum trace_census, enum trace_search, objects walked, microseconds that
     * it took. Its holders follow. */
    TRACE_CENSUS = 13,
    /* Texts: path, function, file, type, hook. Then enum trace_root, enum trace_trait, bytes,
     * blocks, the bytes that graphs hold, the bytes that its own tensors span, length, bound. */
    TRACE_HOLDER,
    /* Blocks of the last holder, by rising address. Each field is the distance from the one before,
     * or from 0, above a bit for a block that is held through a graph. */
    TRACE_HELD,

    /* The models, optimizers and trainers at one moment: microseconds, and how many records of the
     * next three types follow. Objects and tensors are numbered from 1 within it. */
    TRACE_INVENTORY = 16,
    /* Its enum trace_object, name, class, ancestry, module's number, detail. A module's detail is
     * twice how many objects back its parent is, plus 1 in training mode; an optimizer's is the
     * elements that it updates. Modules come first, each before its children. */
    TRACE_OBJECT,
    /* Of the last object: enum trace_tensor, name, class, enum trace_tensor_flag, the weight that
     * it belongs to, device + 1, storage's address, shape, whole elements if the shape has others.
     */
    TRACE_TENSOR,
    /* Of the last object, or of the last list or table one level up: depth, key, enum trace_value,
     * value. */
    TRACE_SETTING,

    /* A value that the simulated GPU does not know may have changed an allocation: file, line,
     * enum trace_direction, text. */
    TRACE_DOUBT = 20,
};

/* What a real run is likely to need, compared with the simulated one. */
enum trace_direction {
    TRACE_NEEDS_EITHER,
    TRACE_NEEDS_MORE,
    TRACE_NEEDS_LESS,
    TRACE_DIRECTION_COUNT,
};

enum trace_object {
    TRACE_OBJECT_MODULE,
    TRACE_OBJECT_OPTIMIZER,
    TRACE_OBJECT_TRAINER,
    TRACE_OBJECT_SERVER,
};

enum trace_tensor {
    TRACE_TENSOR_WEIGHT,
    TRACE_TENSOR_BUFFER,
    TRACE_TENSOR_QUANTIZATION,
    TRACE_TENSOR_STATE,
};

enum trace_tensor_flag {
    TRACE_IS_TRAINED = 1 << 0,
    TRACE_IS_OPTIMIZED = 1 << 1,
    TRACE_IS_SHARDED = 1 << 2,
    TRACE_IS_QUANTIZED = 1 << 3,
    TRACE_IS_PAGED = 1 << 4,
    TRACE_IS_REPEAT = 1 << 5,
    TRACE_IS_MOVING = 1 << 6, /* to a new block at each assignment, so it has no address */
};

#define TRACE_MAX_SETTING_DEPTH 4
enum trace_value {
    TRACE_VALUE_NONE,
    TRACE_VALUE_FLAG,
    TRACE_VALUE_INTEGER, /* zigzag */
    TRACE_VALUE_REAL,    /* the bits of a double */
    TRACE_VALUE_TEXT,
    TRACE_VALUE_LIST,
    TRACE_VALUE_TABLE,
};

/* A device's stream. */
enum trace_record {
    TRACE_SITE = 1,  /* layer, memory, enum trace_grad, bytes, stack, shape, stream, pool, module */
    TRACE_THREAD,    /* thread, enum trace_thread_flag. Holds until the next */
    TRACE_TIME,      /* microseconds. No other typed record moves the clock, but a key frame */
    TRACE_COMPLETED, /* place, whose free was deferred */
    TRACE_FAILED,    /* site */
    TRACE_FREED_AT,  /* stack, of the free that follows */
    TRACE_TOTALS,    /* zigzag: PyTorch's allocated and reserved bytes, less the trace's sums */
    TRACE_SETTINGS,  /* text */
    TRACE_CONTEXT_CREATE,  /* stack, bytes */
    TRACE_CONTEXT_DESTROY, /* stack */
    TRACE_DEVICE_MEMORY,   /* free bytes, this process's bytes */
    TRACE_MARK,            /* stack, text */
    /* Microseconds since the start, settings, the two of TRACE_TOTALS, allocations so far, and the
     * same for each layer. Forgets places, sites, the last address and the thread. Sites and kept
     * blocks follow, up to TRACE_KEY_FRAME_END. */
    TRACE_KEY_FRAME,
    TRACE_KEPT, /* site, allocations since the last kept one, whether deferred, address, [roles] */
    TRACE_KEY_FRAME_END,
    /* The details of the next site: a stack or a shape that the definitions had no room for. They
     * overrule the site's own field. Each text here is its bytes and a zero byte. */
    TRACE_SITE_STACK,        /* stack, which the frames that follow continue inwards */
    TRACE_SITE_FRAME,        /* frame */
    TRACE_SITE_PYTHON_FRAME, /* line, function, file, class of self, its ancestry */
    TRACE_SITE_NATIVE_FRAME, /* offset, symbol, module */
    TRACE_SITE_SHAPE,        /* as TRACE_SHAPE */

    TRACE_ROLE = 21,  /* place, the enum trace_role bits that its block did not have yet */
    TRACE_CAST = 22,  /* place, of whose block autocast made the allocation just before */
    TRACE_GRAPH = 23, /* stack, graph, enum trace_graph_action */

    TRACE_CALL = 30, /* layer of the framework's tensors, stack, text, enum trace_call_flag */
    TRACE_ARGUMENT,  /* of the last call: place, position, text, whether it is donated */
};

/* A module's number is bits 4 to 35 of its object's address, which spares the tracer a table. */
static inline uint32_t trace_module_number(const void *object)
{
    return (uint32_t)((uintptr_t)object >> 4);
}

/* The function of a frame that stands for frames which were lost. As a Python frame it is the file
 * too, and so passes for the user's own line, which may be among them. */
#define TRACE_CUT_MARK "(stack cut)"

/* The modules of native frames that stand for work, and have its name as their symbol. */
#define TRACE_OPERATOR_MARK "(operator)"
#define TRACE_NODE_MARK "(node)" /* of a graph, under the Python frames that traced it */
#define TRACE_COMPILED_MARK "(compiled)"

/* Without either of the first two, a graph or a compiled function is called. */
enum trace_call_flag {
    TRACE_CALL_RETURNS = 1 << 0,
    TRACE_CALL_TRACES = 1 << 1, /* nothing runs: this stack made its first node of a graph */
    TRACE_CALL_DIFFERENTIATES = 1 << 2,
    TRACE_CALL_TAPED = 1 << 3, /* the caller records it for a backward pass */
};

/* Who handed out a block. */
enum trace_layer {
    TRACE_LAYER_TORCH_TENSOR,
    TRACE_LAYER_TORCH_SEGMENT, /* CUDA, to PyTorch's allocator */
    TRACE_LAYER_TENSORFLOW_TENSOR,
    TRACE_LAYER_TENSORFLOW_SEGMENT,
    TRACE_LAYER_CUDA, /* CUDA, to anyone else */
    TRACE_LAYER_HOST,
    /* Stands for a live segment whose pages are gone, and lies one byte above it. */
    TRACE_LAYER_ASLEEP,
    TRACE_LAYER_JAX_TENSOR,
    TRACE_LAYER_JAX_SEGMENT,
    TRACE_LAYER_COUNT,
};

/* Why a census was taken, the most pressing last. */
enum trace_census {
    TRACE_CENSUS_GROWTH = 1,
    TRACE_CENSUS_STEP,
    TRACE_CENSUS_EXIT,
    TRACE_CENSUS_FAILURE,
};

/* How far it went. */
enum trace_search {
    TRACE_SEARCH_NEAR,    /* little was left once the frames and the user's modules were through */
    TRACE_SEARCH_WHOLE,   /* every object */
    TRACE_SEARCH_PARTIAL, /* it stopped at its budget */
    TRACE_SEARCH_COUNT,
};

/* Where a holder's path starts. */
enum trace_root {
    TRACE_ROOT_NONE, /* no Python object that was walked leads to these blocks */
    TRACE_ROOT_USER,
    TRACE_ROOT_LIBRARY,
    TRACE_ROOT_HANDLED,        /* an exception that is being handled */
    TRACE_ROOT_LAST_TRACEBACK, /* of an interactive session */
    TRACE_ROOT_NATIVE,         /* an object that only native code refers to */
    TRACE_ROOT_CYCLE,          /* garbage that waits for the collector */
    TRACE_ROOT_COUNT,
};

enum trace_trait {
    TRACE_TRAIT_TRACEBACK =
        1 << 0,                   /* by the frames of an exception, but not of the failure itself */
    TRACE_TRAIT_CACHE = 1 << 1,   /* by functools' cache */
    TRACE_TRAIT_GRAD_FN = 1 << 2, /* some of its tensors are not detached */
    TRACE_TRAIT_MODULE = 1 << 3,  /* it is a module itself */
    TRACE_TRAIT_HOOKS = 1 << 4,   /* it is a module's table of hooks */
    TRACE_TRAIT_COLLECTION = 1 << 5,
};

enum trace_grad {
    TRACE_GRAD_UNKNOWN,
    TRACE_GRAD_ON,
    TRACE_GRAD_OFF,
};

enum trace_thread_flag {
    TRACE_IN_BACKWARD = 1 << 0,
    TRACE_IN_COLLECTOR = 1 << 1,
    TRACE_DEFERS = 1 << 2, /* a free leaves its block waiting for TRACE_COMPLETED */
    /* The arguments of the backward call. The other three say nothing without the first. */
    TRACE_BACKWARD_OBSERVED = 1 << 3,
    TRACE_KEEPS_GRAPH = 1 << 4,
    TRACE_CREATES_GRAPH = 1 << 5,
    TRACE_RETURNS_GRADIENTS = 1 << 6, /* and does not accumulate them */
};

/* What the framework was seen to do with a block. */
enum trace_role {
    TRACE_ROLE_SAVED = 1 << 0,    /* autograd holds it for backward */
    TRACE_ROLE_PACKED = 1 << 1,   /* autograd gave it to a hook to save, which may not keep it */
    TRACE_ROLE_LEAF = 1 << 2,     /* autograd made it a gradient accumulator */
    TRACE_ROLE_WEIGHT = 1 << 3,   /* a module's parameter or buffer */
    TRACE_ROLE_STATE = 1 << 4,    /* in an optimizer's state */
    TRACE_ROLE_GRADIENT = 1 << 5, /* a parameter's .grad */
    TRACE_ROLE_ALL = (1 << 6) - 1,
};

enum trace_graph_action {
    TRACE_GRAPH_BEGIN, /* of a capture, which replaces any earlier one of that number */
    TRACE_GRAPH_END,   /* may come twice */
    TRACE_GRAPH_REPLAY,
    TRACE_GRAPH_ACTION_COUNT,
};

enum trace_memory {
    TRACE_MEMORY_LINEAR,
    TRACE_MEMORY_PITCHED,
    TRACE_MEMORY_MANAGED,
    TRACE_MEMORY_STREAM_ORDERED,
    TRACE_MEMORY_VIRTUAL,
    TRACE_MEMORY_ARRAY,
    TRACE_MEMORY_GRAPH,
    TRACE_MEMORY_PINNED_HOST,
    TRACE_MEMORY_COUNT,
};

enum trace_dtype {
    TRACE_DTYPE_UNKNOWN,
    TRACE_DTYPE_BOOL,
    TRACE_DTYPE_UINT8,
    TRACE_DTYPE_INT8,
    TRACE_DTYPE_UINT16,
    TRACE_DTYPE_INT16,
    TRACE_DTYPE_UINT32,
    TRACE_DTYPE_INT32,
    TRACE_DTYPE_UINT64,
    TRACE_DTYPE_INT64,
    TRACE_DTYPE_FP8,
    TRACE_DTYPE_FP16,
    TRACE_DTYPE_BF16,
    TRACE_DTYPE_FP32,
    TRACE_DTYPE_FP64,
    TRACE_DTYPE_COMPLEX32,
    TRACE_DTYPE_COMPLEX64,
    TRACE_DTYPE_COMPLEX128,
    TRACE_DTYPE_COUNT,
};

enum trace_fact {
    TRACE_FACT_COMMAND,
    TRACE_FACT_DIRECTORY,
    TRACE_FACT_HOST,
    TRACE_FACT_PYTHON,
    TRACE_FACT_TORCH,
    TRACE_FACT_DRIVER,
    TRACE_FACT_SIMULATED_GPU,
    TRACE_FACT_COUNT,
};
