/* Something that costs memory, where it is, and what to change. */
#pragma once

#include "report/analysis/core/holder.h"

#define MOST_FIGURES 4

enum kind_trait {
    KIND_FILLS = 1,         /* it can be the cause of a failure */
    KIND_GROWS = 2,         /* and would have gone on to take any room that the cache held */
    KIND_IS_STORY = 4,      /* of the failed request itself, whatever its size */
    KIND_ONLY_HOLDS = 8,    /* the same bytes all through the step, which its cure leaves alone */
    KIND_HAS_OWN_CURE = 16, /* that is none of a plan's changes */
};

struct finding {
    const char *kind; /* a name that scripts rely on, such as "leak" */
    uint64_t bytes;   /* at stake */
    uint32_t stack;   /* 0 where no line is to blame */
    struct location location;
    struct holder holder; /* of retained memory, where a census saw it */
    /* The finding owns these. */
    char *summary; /* what was seen */
    char *advice;  /* the change to make */
    char *paste;   /* a line to paste into a shell or the script, or NULL */
    bool estimated;
    unsigned traits; /* enum kind_trait */
    struct figure {
        const char *name; /* in JSON; NULL in an unused one */
        bool is_set;
        uint64_t value;
    } figures[MOST_FIGURES];
};
