/* The texts, frames, stacks and shapes that events refer to by number. Equal things have equal
 * numbers, and equal texts equal pointers. Number 0 of each kind is the empty one. Texts are the
 * user's own bytes: they may hold control characters and need not be UTF-8. */
#pragma once

#include "report/base/intern.h"
#include "report/base/memory.h"
#include "report/read/dtype.h"

/* No text is NULL: what is unknown is "". */
struct frame {
    const char *function; /* qualified (`GPT2MLP.forward`), or demangled without its parameters */
    const char *file;     /* the source file, or for a native frame the module's path */
    /* For a Python method, the class of `self`, and all its ancestors' names between spaces:
     * " Linear Module object ". */
    const char *self_class;
    const char *self_ancestry;
    uint32_t line;      /* 0 where unknown */
    uint32_t is_python; /* else native */
};

/* A stack is its innermost frame and the stack of its caller, which has a lower number. Native
 * frames come below the Python frame that called them. Work on an autograd thread comes below the
 * line that called backward(), where the input shows it. */
struct stack {
    uint32_t caller;
    uint32_t frame;
};

#define SHAPE_UNKNOWN_RANK (-1)
#define SHAPE_MAX_RANK 64

struct shape {
    uint64_t requested; /* bytes asked of the allocator; 0 where unknown */
    uint64_t elements;  /* 0 where the rank is unknown */
    const uint64_t *dims;
    int rank;
    enum dtype dtype;
};

struct catalog {
    ARRAY(const char *) texts;
    ARRAY(struct frame) frames;
    ARRAY(struct stack) stacks;
    ARRAY(struct shape) shapes;
    struct intern_table text_ids, frame_ids, stack_ids, shape_ids;
};

void catalog_init(struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

uint32_t catalog_add_text(struct catalog *catalog, const char *text, size_t length);
/* The catalog's own copy of a string, or "" for NULL. */
const char *catalog_keep(struct catalog *catalog, const char *text);
/* Copies the frame's texts, which may be NULL. */
uint32_t catalog_add_frame(struct catalog *catalog, struct frame frame);
uint32_t catalog_add_stack(struct catalog *catalog, uint32_t caller, uint32_t frame);
/* Copies `dims` and works out `elements`. A rank above SHAPE_MAX_RANK becomes unknown. */
uint32_t catalog_add_shape(struct catalog *catalog, struct shape shape);
/* Makes adding it quicker, a little later. */
void catalog_expect_shape(const struct catalog *catalog, const struct shape *shape);

/* The innermost frame of a stack. */
static inline const struct frame *stack_frame(const struct catalog *catalog, uint32_t stack)
{
    return &catalog->frames.items[catalog->stacks.items[stack].frame];
}

static inline uint32_t stack_caller(const struct catalog *catalog, uint32_t stack)
{
    return catalog->stacks.items[stack].caller;
}

/* Whether a native frame below the innermost Python one has this in its name. */
bool stack_passes_through(const struct catalog *catalog, uint32_t stack, const char *name);

/* Frames that differ only in the class of `self` are one line, and have equal keys. */
struct line_key {
    const char *file, *function;
    uint64_t line;
};

static inline struct line_key line_key(const struct frame *frame)
{
    return (struct line_key){frame->file, frame->function, frame->line};
}
