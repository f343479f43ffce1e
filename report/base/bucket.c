#include "report/base/bucket.h"

const enum bucket bucket_stacking[BUCKET_COUNT] = {
    BUCKET_PARAMETER, BUCKET_OPTIMIZER, BUCKET_OTHER,       BUCKET_COMMUNICATION,
    BUCKET_INPUT,     BUCKET_GRADIENT,  BUCKET_WEIGHT_CAST, BUCKET_ACTIVATION,
    BUCKET_OUTPUT,    BUCKET_TEMPORARY, BUCKET_WORKSPACE,
};

const char *bucket_name(enum bucket bucket)
{
    static const char *const names[BUCKET_COUNT] = {
        [BUCKET_PARAMETER] = "parameter",
        [BUCKET_GRADIENT] = "gradient",
        [BUCKET_OPTIMIZER] = "optimizer",
        [BUCKET_ACTIVATION] = "activation",
        [BUCKET_WEIGHT_CAST] = "weight_cast",
        [BUCKET_INPUT] = "input",
        [BUCKET_OUTPUT] = "output",
        [BUCKET_TEMPORARY] = "temporary",
        [BUCKET_COMMUNICATION] = "communication",
        [BUCKET_WORKSPACE] = "workspace",
        [BUCKET_OTHER] = "other",
    };
    return names[bucket];
}

const char *phase_name(enum phase phase)
{
    static const char *const names[PHASE_COUNT] = {
        [PHASE_LOAD] = "load",           [PHASE_FORWARD] = "forward",
        [PHASE_BACKWARD] = "backward",   [PHASE_OPTIMIZER] = "optimizer",
        [PHASE_INFERENCE] = "inference", [PHASE_BETWEEN] = "between",
        [PHASE_COMPILED] = "compiled",   [PHASE_AUTOTUNING] = "autotuning",
    };
    return names[phase];
}

void buckets_by_size(const uint64_t bytes[BUCKET_COUNT], enum bucket order[BUCKET_COUNT])
{
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        int place = bucket;
        for (; place && bytes[order[place - 1]] < bytes[bucket]; place--)
            order[place] = order[place - 1];
        order[place] = bucket;
    }
}
