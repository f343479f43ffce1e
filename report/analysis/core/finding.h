/* Something that costs memory, where it is, and what to change. */
#pragma once

#include "report/analysis/core/location.h"

struct device_report;

struct finding {
    const char *kind; /* a name that scripts rely on, such as "leak" */
    uint64_t bytes;   /* at stake */
    uint32_t stack;   /* 0 where no line is to blame */
    struct location location;
    /* The finding owns these. */
    char *summary; /* what was seen */
    char *advice;  /* the change to make */
    char *paste;   /* a line to paste into a shell or the script, or NULL */
    bool estimated;
    /* Further numbers for scripts, such as "bytes_per_step". An unused one has no name. */
    struct figure {
        const char *name;
        uint64_t value;
    } figures[3];
};

/* Returns the new finding, located and without texts. It moves when the next is added. */
struct finding *finding_add(struct device_report *device, const char *kind, uint64_t bytes,
                            uint32_t stack);
