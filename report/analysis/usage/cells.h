/* What each cell of a notebook left allocated. */
#pragma once

#include "report/analysis/core/analysis.h"

/* One run of a cell that allocated on this device. Texts last as long as the source. */
struct cell {
    const char *file;               /* the kernel's name for it */
    uint32_t execution;             /* the number in `In [7]`; 0 where unknown */
    const char *title;              /* its first line, or "" */
    uint64_t peak;                  /* allocated on the device while it ran */
    uint64_t left;                  /* of its own blocks, when the next cell first allocated */
    uint64_t still;                 /* of those, after the last cell */
    uint64_t buckets[BUCKET_COUNT]; /* of `still` */
    /* The cell's own line through which most of `left` was allocated; 0 where it left nothing. */
    uint32_t line;
    const char *line_text;
};

struct cells {
    ARRAY(struct cell) runs; /* in order */
    /* The kernel has shut down, and the last cells' frees had to be told from its own. */
    bool end_is_estimated;
};

extern const struct analysis cells_analysis;
