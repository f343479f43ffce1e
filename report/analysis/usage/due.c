#include "report/analysis/usage/due.h"

/* How long a block stays due. A round is a step, or a pass that does not train. */
enum term_of_use {
    NEVER,
    FOR_THE_STEP,
    ONE_ROUND,  /* until its line allocates in a later round */
    TWO_ROUNDS, /* a variable holds the last result while the next is made */
    FOR_GOOD,
};

/* One stack's blocks of one bucket. Those from round `since` on are due. */
struct due_maker {
    uint64_t latest_bytes, earlier_bytes;
    uint32_t latest, since;
};

static enum term_of_use term_of(const struct event *event)
{
    if (event->bucket == BUCKET_OTHER)
        return event->verdict == VERDICT_KEPT_ONCE ? FOR_GOOD : NEVER;
    if (event->verdict == VERDICT_KV_CACHE)
        return FOR_GOOD;
    if (event->bucket == BUCKET_ACTIVATION && event->phase != PHASE_INFERENCE)
        return FOR_THE_STEP;
    if (event->bucket == BUCKET_PARAMETER && event->verdict != VERDICT_REPLACES_PARAMETER)
        return ONE_ROUND;
    bool is_copy = event->verdict == VERDICT_IDLE_COPY || event->verdict == VERDICT_PARAMETER_TWIN;
    return event->bucket == BUCKET_OPTIMIZER && !is_copy ? FOR_GOOD : TWO_ROUNDS;
}

static uint32_t maker_of(struct due *due, const struct event *event)
{
    uint32_t *id = ARRAY_AT(&due->maker_ids, (size_t)event->stack * BUCKET_COUNT + event->bucket);
    if (!*id) {
        ARRAY_PUSH(&due->makers);
        *id = (uint32_t)due->makers.count;
    }
    return *id - 1;
}

static void begin_round(struct due *due, const struct due_block *block, enum bucket bucket)
{
    struct due_maker *maker = &due->makers.items[block->maker];
    /* State and gradients go with the model that they were for. */
    bool is_orphan = (bucket == BUCKET_OPTIMIZER || bucket == BUCKET_GRADIENT) &&
                     maker->latest < due->model_replaced;
    uint64_t all = maker->earlier_bytes + maker->latest_bytes, kept = all;
    if (block->term == ONE_ROUND || is_orphan) {
        kept = 0;
        maker->since = block->round;
    } else if (block->term == TWO_ROUNDS) {
        kept = maker->latest_bytes;
        maker->since = maker->latest;
    }
    if (block->term == ONE_ROUND && all)
        due->model_replaced = due->now + 1;
    due->buckets[bucket] -= all - kept;
    maker->earlier_bytes = kept;
    maker->latest_bytes = 0;
    maker->latest = block->round;
}

static void add_block(struct due *due, const struct event *event)
{
    due->now += event->starts == STARTS_PASS;
    struct due_block *block = ARRAY_AT(&due->blocks, event->slot);
    *block = (struct due_block){
        .bytes =
            logical_size(&due->model->source->catalog.shapes.items[event->shape], event->bytes),
        .round = event->phase == PHASE_INFERENCE ? due->now : due->step_began,
        .term = (uint8_t)term_of(event),
        .bucket = event->bucket,
    };
    due->logical[event->bucket] += block->bytes;
    if (block->term == NEVER)
        return;
    due->buckets[event->bucket] += block->bytes;
    if (block->term == FOR_THE_STEP) {
        due->saved += block->bytes;
        return;
    }
    block->maker = maker_of(due, event);
    struct due_maker *maker = &due->makers.items[block->maker];
    if (block->round > maker->latest)
        begin_round(due, block, event->bucket);
    block->round = maker->latest;
    maker->latest_bytes += block->bytes;
}

static void end_term(struct due *due, const struct due_block *block)
{
    if (block->term == NEVER)
        return;
    if (block->term == FOR_THE_STEP) {
        if (block->round < due->step_began)
            return;
        due->saved -= block->bytes;
    } else {
        struct due_maker *maker = &due->makers.items[block->maker];
        if (block->round < maker->since)
            return;
        *(block->round == maker->latest ? &maker->latest_bytes : &maker->earlier_bytes) -=
            block->bytes;
    }
    due->buckets[block->bucket] -= block->bytes;
}

static void remove_block(struct due *due, const struct event *event)
{
    const struct due_block *block = ARRAY_AT(&due->blocks, event->slot);
    due->logical[event->bucket] -= block->bytes;
    end_term(due, block);
}

static void drop_stale_blocks(struct due *due)
{
    due->next_stale = NO_EVENT;
    ARRAY_FOREACH (stale, &due->model->stale.blocks) {
        if (stale->from > due->events)
            due->next_stale = MIN(due->next_stale, stale->from);
        if (stale->from != due->events)
            continue;
        struct due_block *block = ARRAY_AT(&due->blocks, stale->slot);
        end_term(due, block);
        block->term = NEVER;
    }
}

void due_apply(struct due *due, const struct event *event)
{
    if (event->step != due->step) {
        due->step = event->step;
        due->step_began = ++due->now;
        due->buckets[BUCKET_ACTIVATION] -= due->saved;
        due->saved = 0;
    }
    if (event->kind == EVENT_ALLOC)
        add_block(due, event);
    else if (event->kind == EVENT_FREE)
        remove_block(due, event);
    if (due->events == due->next_stale)
        drop_stale_blocks(due);
    due->events++;
}

void due_deinit(struct due *due)
{
    ARRAY_FREE(&due->blocks);
    ARRAY_FREE(&due->maker_ids);
    ARRAY_FREE(&due->makers);
}
