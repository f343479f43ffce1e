/* Who held one device's blocks at one moment, as the tracer's census saw it. Texts belong to the
 * catalog, and are "" where there is none. */
#pragma once

#include "report/read/catalog.h"

/* Where a holder's path starts. */
enum holder_root {
    ROOT_NONE, /* no Python object that was walked leads to these blocks */
    ROOT_USER,
    ROOT_LIBRARY,
    ROOT_HANDLED,        /* an exception that is being handled */
    ROOT_LAST_TRACEBACK, /* of an interactive session */
    ROOT_NATIVE,         /* an object that only native code refers to */
    ROOT_CYCLE,          /* garbage that waits for the collector */
    ROOT_COUNT,
};

enum holder_trait {
    HOLDS_BY_TRACEBACK = 1 << 0, /* the frames of an exception, but not of the failure itself */
    HOLDER_IS_CACHE = 1 << 1,    /* functools' */
    HOLDS_GRAD_FN = 1 << 2,      /* some of its tensors are not detached */
    HOLDER_IS_MODULE = 1 << 3,
    HOLDER_IS_HOOKS = 1 << 4, /* a module's or a tensor's table of them */
    HOLDER_IS_COLLECTION = 1 << 5,
};

struct listed_holder {
    const char *path;            /* as the user would write it */
    const char *function, *file; /* whose local variable the path starts from */
    const char *type;
    const char *hook; /* the path to the table of a hook whose code refers to it */
    enum holder_root root;
    unsigned traits; /* enum holder_trait */
    uint64_t bytes, blocks;
    uint64_t graph_bytes;   /* of `bytes`: what its tensors' graphs have saved */
    uint64_t spanned_bytes; /* of its other blocks: what its tensors cover */
    uint64_t length, bound; /* its entries, and the most that it can have; or 0 */
};

struct listed_block {
    uint64_t address;
    uint32_t holder; /* its index */
    bool by_graph;
};

enum census_search {
    SEARCH_NEAR,    /* little was left once the frames and the user's modules were through */
    SEARCH_WHOLE,   /* every object */
    SEARCH_PARTIAL, /* it stopped at its budget */
};

struct recorded_census {
    int device;
    uint64_t time_ns;
    bool is_at_failure, is_at_exit;
    enum census_search search;
    uint64_t objects, took_ns;
    ARRAY(struct listed_holder) holders;
    ARRAY(struct listed_block) blocks; /* by rising address. None where the trace had no room */
};

/* NULL for a block that it does not list. */
const struct listed_block *census_block_at(const struct recorded_census *census, uint64_t address);
/* For a reader that has added the holders and their blocks. */
void recorded_census_complete(struct recorded_census *census);
void recorded_census_deinit(struct recorded_census *census);

static inline bool holder_is_failed_attempt(const struct listed_holder *holder)
{
    return holder->traits & HOLDS_BY_TRACEBACK || holder->root == ROOT_HANDLED ||
           holder->root == ROOT_LAST_TRACEBACK;
}
