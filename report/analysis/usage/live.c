#include "report/analysis/usage/live.h"

#include "report/base/intern.h"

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
    struct intern_table kinds = {0};
    ARRAY_FOREACH (block, &live->blocks) {
        if (!block->bytes)
            continue;
        const uint64_t key[] = {(uint64_t)block->stack << 32 | block->shape, block->bytes,
                                block->verdict};
        struct interned kind = intern(&kinds, key, sizeof key);
        struct holding *holding = ARRAY_AT(&moment->holdings, kind.id);
        if (kind.is_new)
            holding->block = *block;
        holding->count++;
        holding->bytes += block->bytes;
    }
    intern_deinit(&kinds);
    ARRAY_SORT(&moment->holdings, by_bytes);
}

void moment_deinit(struct moment *moment)
{
    ARRAY_FREE(&moment->holdings);
}
