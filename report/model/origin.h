/* What each stack in the catalog says: whose line it is, and what the program was doing. */
#pragma once

#include "report/model/evidence.h"
#include "report/model/user_code.h"

/* The numbers are stacks, each a leading part of this one, and 0 where there is none. */
struct origin {
    uint64_t evidence; /* SEEN_ bits */
    uint32_t user;     /* ends at the innermost frame in the user's own code */
    uint32_t model;    /* ends at the innermost Python frame outside Python and PyTorch */
    uint32_t python;   /* ends at the innermost Python frame */
    /* Ends at the outermost frame that calls, builds, moves, loads or copies a module. */
    uint32_t entry;
    uint32_t compiled;        /* ends at the frame that stands for a function that XLA compiled */
    const char *module_class; /* the innermost nn.Module, or "" */
    /* What Python called (`linear`), or the autograd node (`AddmmBackward0`), or "". */
    const char *operator_name;
};

struct origins {
    const struct catalog *catalog;
    struct origin *by_stack;
};

void origins_init(struct origins *origins, struct catalog *catalog,
                  const struct user_code *user_code);
void origins_deinit(struct origins *origins);

static inline const struct origin *origin_of(const struct origins *origins, uint32_t stack)
{
    return &origins->by_stack[stack];
}

/* The leading part of `stack` that ends at the user's line which called the model, or 0. */
static inline uint32_t user_call_in(const struct origins *origins, uint32_t stack)
{
    uint32_t entry = origin_of(origins, stack)->entry;
    return entry ? origin_of(origins, stack_caller(origins->catalog, entry))->user : 0;
}

/* Where to send the user. Neither pointer is NULL: an unknown frame has "" for its texts. */
struct call_site {
    /* The user's own line; else the innermost model or Python frame; else, in a program without
     * Python, the native frame that says most. */
    const struct frame *line;
    /* The library's frame inside that line that does the work, where there is one. */
    const struct frame *inner;
};

struct call_site call_site_of(const struct origins *origins, uint32_t stack);

/* "attention", "mlp", "norm", "embedding", "loss" or "other". */
const char *origin_layer_kind(const struct origin *origin);
