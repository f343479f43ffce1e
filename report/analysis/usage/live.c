#include "report/analysis/usage/live.h"

struct level_mark live_totals_mark(const struct live_totals *totals, const struct event *event,
                                   uint64_t index)
{
    struct level_mark mark = {
        .event = index,
        .time_ns = event->time_ns,
        .allocated = totals->ledger.allocated,
        .reserved = totals->ledger.reserved,
        .asleep = totals->ledger.asleep,
        .step = event->step,
        .phase = event->phase,
    };
    uint64_t seen = 0;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++) {
        mark.buckets[bucket] = totals->buckets[bucket];
        seen += totals->buckets[bucket];
    }
    if (mark.allocated > seen)
        mark.buckets[BUCKET_OTHER] += mark.allocated - seen;
    return mark;
}

COMPARATOR(by_kind, struct holding, COMPARE(a->block.stack, b->block.stack) ?: COMPARE(a->block.shape, b->block.shape) ?: COMPARE(a->block.verdict, b->block.verdict) ?: COMPARE(a->block.bytes, b->block.bytes))

COMPARATOR(by_bytes, struct holding, COMPARE(b->bytes, a->bytes) ?: by_kind(left, right))

void moment_take(struct moment *moment, const struct live_set *live, struct level_mark mark)
{
    moment->reached = true;
    moment->mark = mark;
    moment->holdings.count = 0;
    ARRAY_FOREACH (block, &live->blocks)
        if (block->bytes)
            *ARRAY_PUSH(&moment->holdings) = (struct holding){*block, 1, block->bytes};
    ARRAY_SORT(&moment->holdings, by_kind);
    size_t kept = 0;
    ARRAY_FOREACH (holding, &moment->holdings) {
        struct holding *last = kept ? &moment->holdings.items[kept - 1] : NULL;
        if (last && !by_kind(last, holding)) {
            last->count++;
            last->bytes += holding->bytes;
        } else {
            moment->holdings.items[kept++] = *holding;
        }
    }
    moment->holdings.count = kept;
    ARRAY_SORT(&moment->holdings, by_bytes);
}

void moment_deinit(struct moment *moment)
{
    ARRAY_FREE(&moment->holdings);
}
