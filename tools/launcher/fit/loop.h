/* The whole of `vramtrace fit` but its words: runs probes until the answer is known. */
#pragma once

#include "report/base/memory.h"
#include "tools/launcher/fit/probe.h"

/* What keeps the answer from being larger. */
enum limit {
    LIMIT_MEMORY,
    LIMIT_ERROR, /* the next value fails for another reason */
    LIMIT_MAX,   /* --max */
    LIMIT_NONE,  /* memory does not depend on the value */
    LIMIT_NO_GPU,
};

struct fit_loop {
    ARRAY(struct probe) probes; /* in the order in which they ran */
    /* The largest value that fits, and the one after it. Either may be NULL. Of all the probes,
     * these two still have their files. */
    const struct probe *best, *next;
    enum limit limit;
    doubt_list doubts; /* of every run: another value may take the path that one of them took */
};

struct fit_loop_listener {
    void (*running)(const struct probe *probe);
    void (*finished)(const struct probe *probe);
};

/* The loop needs fit_loop_deinit() even after a failure. */
bool fit_loop_run(struct fit_loop *loop, const struct fit_options *options,
                  struct fit_loop_listener listener, struct error *error);
void fit_loop_deinit(struct fit_loop *loop);
