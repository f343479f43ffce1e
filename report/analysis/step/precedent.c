#include "report/analysis/step/precedent.h"

#include <string.h>

#include "report/analysis/formula/estimate.h"
#include "report/analysis/step/projection.h"
#include "report/base/size.h"

/* How many blocks of the earlier step may have no counterpart in a row. */
#define LOOKAHEAD 256
#define MOST_PAIRS 1024

/* What a size in the earlier step was in the failing one. Each pair is listed once. */
struct pair {
    uint64_t from, to;
};

typedef ARRAY(struct pair) pair_list;

struct resizing {
    pair_list elements, dims;
    double *by_shape; /* a factor, or 0 */
};

static void learn(pair_list *pairs, uint64_t from, uint64_t to)
{
    ARRAY_FOREACH (pair, pairs)
        if (pair->from == from && (pair->to == from) == (to == from)) {
            pair->to = to;
            return;
        }
    if (from && pairs->count < MOST_PAIRS)
        *ARRAY_PUSH(pairs) = (struct pair){from, to};
}

/* The factor by which a size was seen to change, or 0. `stays` says that it was also seen not to.
 */
static double factor_of(const pair_list *pairs, uint64_t from, bool *stays)
{
    double factor = 0;
    *stays = false;
    ARRAY_FOREACH (pair, pairs) {
        if (pair->from == from && pair->to == from)
            *stays = true;
        else if (pair->from == from)
            factor = (double)pair->to / (double)from;
    }
    return factor;
}

static uint64_t size_key(const struct sample *sample, const struct sample_block *block)
{
    return block_shape(sample, block)->elements ?: block_request(sample, block);
}

bool same_work(const struct sample *sample, const struct sample_block *left,
               const struct sample_block *right)
{
    const struct origin *a = block_origin(sample, left), *b = block_origin(sample, right);
    const struct catalog *catalog = sample->catalog;
    return stack_frame(catalog, a->python) == stack_frame(catalog, b->python) &&
           !strcmp(a->operator_name, b->operator_name);
}

static const struct frame *model_of(const struct sample *sample, const struct sample_block *block)
{
    return stack_frame(sample->catalog, block_origin(sample, block)->entry);
}

/* Returns the count of blocks where there is none. */
static size_t find_match(const struct sample *draft, size_t from, const struct sample_block *block)
{
    const struct shape *shape = block_shape(draft, block);
    for (size_t i = from; i < draft->blocks.count && i < from + LOOKAHEAD; i++) {
        const struct sample_block *earlier = &draft->blocks.items[i];
        const struct shape *its = block_shape(draft, earlier);
        bool comparable = shape->rank < 0 || its->rank < 0 ||
                          (shape->rank == its->rank && shape->dtype == its->dtype);
        if (comparable && same_work(draft, earlier, block) &&
            model_of(draft, earlier)->self_class == model_of(draft, block)->self_class)
            return i;
    }
    return draft->blocks.count;
}

static void learn_from(struct resizing *resizing, const struct sample *draft,
                       const struct sample_block *earlier, const struct sample_block *block)
{
    const struct shape *from = block_shape(draft, earlier), *to = block_shape(draft, block);
    if (earlier->bucket == BUCKET_WORKSPACE)
        return;
    double factor = (double)block_request(draft, block) / (double)block_request(draft, earlier);
    if (earlier->shape && earlier->bucket != BUCKET_WEIGHT_CAST)
        resizing->by_shape[earlier->shape] = factor;
    learn(&resizing->elements, size_key(draft, earlier),
          estimate_bytes(factor * (double)size_key(draft, earlier)));
    for (int i = 0; from->rank == to->rank && i < from->rank; i++)
        learn(&resizing->dims, from->dims[i], to->dims[i]);
    /* Linear layers see the leading dimensions as one. */
    if (from->rank == to->rank && from->rank > 2 && from->elements && to->elements)
        learn(&resizing->dims, from->elements / from->dims[from->rank - 1],
              to->elements / to->dims[to->rank - 1]);
}

static double factor_for(const struct resizing *resizing, const struct sample *draft,
                         const struct sample_block *block, const struct traits *traits)
{
    const struct shape *shape = block_shape(draft, block);
    bool from_batch = block->bucket == BUCKET_ACTIVATION || block->bucket == BUCKET_OUTPUT ||
                      (block->bucket == BUCKET_TEMPORARY && block->phase != PHASE_OPTIMIZER);
    if (!from_batch || !block->born || block->phase == PHASE_BETWEEN)
        return 1;
    if (resizing->by_shape[block->shape] > 0)
        return resizing->by_shape[block->shape];
    if (block->bucket == BUCKET_TEMPORARY && traits_weight_like(traits, shape))
        return 1;
    bool stays = false;
    double factor = 1;
    for (int i = 0; i < shape->rank; i++) {
        double its = factor_of(&resizing->dims, shape->dims[i], &stays);
        /* A width may happen to equal the batch, which comes first. */
        if (its > 0 && (!stays || i == 0))
            factor *= its;
    }
    double whole = factor_of(&resizing->elements, size_key(draft, block), &stays);
    return whole > 0 && !stays ? whole : factor;
}

/* A leak, or a larger batch that was fetched before the step began. */
static void add_surplus(struct sample *draft, uint32_t time, const struct sample *failed)
{
    uint64_t then[BUCKET_COUNT], now[BUCKET_COUNT];
    uint64_t surplus =
        less_or_zero(projection_live(failed, failed->end, now), projection_live(draft, time, then));
    enum bucket grown = BUCKET_OTHER;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (less_or_zero(now[bucket], then[bucket]) > less_or_zero(now[grown], then[grown]))
            grown = bucket;
    projection_make_resident(
        draft, projection_add(draft, (struct sample_block){surplus, .bucket = (uint8_t)grown}));
}

/* As when a backbone is unfrozen: the same work, of which backward now needs far more. */
static bool saves_anew(const struct sample *draft, const struct sample *failed,
                       const size_t *matches)
{
    uint64_t saved = 0, anew = 0;
    for (size_t i = 0; i < draft->blocks.count; i++) {
        if (!matches[i] || matches[i] == failed->blocks.count)
            continue;
        const struct sample_block *real = &failed->blocks.items[matches[i] - 1];
        saved += real->roles & BLOCK_SAVED ? real->bytes : 0;
        anew += real->roles & ~draft->blocks.items[i].roles & BLOCK_SAVED ? real->bytes : 0;
    }
    return anew > saved / 2;
}

bool precedent_apply(struct sample *draft, const struct sample *failed, const struct traits *traits)
{
    size_t count = draft->blocks.count, first = 0, match = count;
    while (first < count && !draft->blocks.items[first].born)
        first++;
    AUTO_FREE double *by_shape = xcalloc(draft->catalog->shapes.count, sizeof *by_shape);
    AUTO_FREE size_t *matches = xcalloc(count + 1, sizeof *matches); /* in `failed`, plus one */
    struct resizing resizing = {.by_shape = by_shape};
    for (size_t i = 0, next = first; i < failed->blocks.count; i++) {
        const struct sample_block *block = &failed->blocks.items[i];
        if (!block->born)
            continue;
        match = find_match(draft, next, block);
        if (match == count)
            match = find_match(draft, first, block);
        if (match == count)
            continue;
        learn_from(&resizing, draft, &draft->blocks.items[match], block);
        matches[match] = i + 1;
        next = match + 1;
    }
    if (saves_anew(draft, failed, matches))
        match = count;
    for (size_t i = 0; match < count && i < count; i++) {
        struct sample_block *block = &draft->blocks.items[i];
        const struct sample_block *real = &failed->blocks.items[matches[i] ? matches[i] - 1 : 0];
        double factor = factor_for(&resizing, draft, block, traits);
        if (matches[i] && i <= match) {
            block->bytes = real->bytes;
            block->shape = real->shape;
        } else if (factor != 1) {
            block->bytes = estimate_bytes(factor * (double)block_request(draft, block));
            block->projected = true;
        }
    }
    if (match < count)
        add_surplus(draft, draft->blocks.items[match].born, failed);
    ARRAY_FREE(&resizing.elements);
    ARRAY_FREE(&resizing.dims);
    return match < count;
}
