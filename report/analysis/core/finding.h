/* Something that costs memory, where it is, and what to change. */
#pragma once

#include "report/analysis/core/holder.h"

#define MOST_FIGURES 4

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
    bool can_cause_failure;
    struct figure {
        const char *name; /* in JSON; NULL in an unused one */
        bool is_set;
        uint64_t value;
    } figures[MOST_FIGURES];
};
