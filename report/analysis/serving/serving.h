/* Inference in its own terms: the KV cache, prefill and decoding, and a server's budget. */
#pragma once

#include "report/analysis/serving/budget.h"

enum stage {
    STAGE_PREFILL,  /* a pass over several tokens of each sequence */
    STAGE_DECODING, /* over one */
    STAGE_COUNT,
};

struct stage_usage {
    uint64_t passes;
    uint64_t most_tokens; /* in one pass, of all its sequences */
    uint64_t peak;        /* allocated */
    uint64_t theory;      /* at that moment; 0 where there is none */
};

/* At its largest. Counts of tokens are 0 where they are unknown. */
struct kv_cache {
    uint64_t bytes;
    uint64_t bytes_per_token;
    uint64_t tokens;
    uint64_t most_tokens; /* an estimate, for a cache that grows: what the GPU has room for */
    struct location location;
    uint32_t stack;
};

struct serving {
    struct kv_cache cache;
    struct stage_usage stages[STAGE_COUNT];
    const struct budget *budget; /* NULL unless a server set the cache aside */
};

extern const struct analysis serving_analysis;

const char *stage_name(enum stage stage);

static inline bool has_stages(const struct serving *serving)
{
    return serving &&
           serving->stages[STAGE_PREFILL].passes + serving->stages[STAGE_DECODING].passes;
}
