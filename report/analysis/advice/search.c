/* Concessions, which change the results or take more GPUs, are tried from the least up. Under each
 * set of them, the changes that only cost time are searched for the least time. */
#include "report/analysis/advice/search.h"

#include <math.h>

#include "report/base/memory.h"
#include "report/base/size.h"

#define MOST_LOSS_PARTS 32
#define MOST_BATCH_PARTS 4096
#define LARGEST_GPU (UINT64_C(1) << 56)

/* Rough shares of a step's time, which serve only to rank. Checkpointing repeats the forward pass,
 * a sliced loss repeats the output layer, and each further part of a batch fills the GPU worse. */
#define TIME_OF_CHECKPOINTING 0.3
#define TIME_OF_SLICED_LOSS 0.02
#define TIME_OF_A_SLICE 0.001
#define TIME_OF_A_PART 0.04

struct candidate {
    struct changes changes;
    double cost;
    size_t order;   /* of two that cost the same, the earlier wins */
    bool may_split; /* the batch */
};

typedef ARRAY(struct candidate) candidate_list;

COMPARATOR(by_cost, struct candidate, COMPARE(a->cost, b->cost) ?: COMPARE(a->order, b->order))

struct search {
    const struct subject *subject;
    uint64_t gpu_bytes;
};

static bool fits(const struct search *search, struct changes changes)
{
    const struct subject *subject = search->subject;
    return subject->weigh(subject->context, &changes, search->gpu_bytes).total <= search->gpu_bytes;
}

/* To each of the first `count`, adds a twin with one more change. */
static void add_twins(candidate_list *list, size_t count, enum change change, uint64_t amount,
                      double cost)
{
    for (size_t i = 0; i < count; i++) {
        struct candidate twin = list->items[i];
        twin.changes.of[change] = amount;
        twin.cost += cost;
        twin.order = list->count;
        *ARRAY_PUSH(list) = twin;
    }
}

/* The costs are ranks: any of these on one GPU comes before a second GPU, and two more GPUs come
 * before another optimizer. GPUs that are there already cost least. */
static candidate_list list_concessions(const struct subject *subject)
{
    static const struct {
        enum change change;
        double cost;
    } ranks[] = {{CHANGE_MIXED_PRECISION, 2},
                 {CHANGE_FROZEN_16BIT, 2},
                 {CHANGE_FROZEN_4BIT, 6},
                 {CHANGE_LIGHTER_OPTIMIZER, 8}};
    candidate_list list = {0};
    ARRAY_PUSH(&list)->may_split = !subject->mixes_samples;
    if (subject->mixes_samples)
        *ARRAY_PUSH(&list) = (struct candidate){.cost = 1, .order = 1, .may_split = true};
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        if (subject->most.of[ranks[i].change])
            add_twins(&list, list.count, ranks[i].change, 1, ranks[i].cost);
    size_t count = list.count;
    uint64_t most = subject->most.of[CHANGE_SHARDING];
    if (subject->gpus > 1 && most && !subject->is_sharded)
        add_twins(&list, count, CHANGE_SHARDING, subject->gpus, 0.5);
    for (uint64_t gpus = MAX(subject->gpus, 1); gpus < most;) {
        gpus = MIN(2 * gpus, most);
        add_twins(&list, count, CHANGE_SHARDING, gpus, 20 + 4 * log2((double)gpus));
    }
    ARRAY_FOREACH (candidate, &list)
        candidate->changes = subject_complete(subject, candidate->changes);
    ARRAY_SORT(&list, by_cost);
    return list;
}

/* Equal parts keep the effective batch, so they are taken where the batch has a divisor near.
 * Returns 0 after the last. */
static uint64_t next_parts(uint64_t batch, uint64_t parts)
{
    uint64_t most = MIN(batch, MOST_BATCH_PARTS);
    if (parts >= most)
        return 0;
    for (uint64_t next = parts + parts / 4 + 1; next <= MIN(3 * parts, most); next++)
        if (batch % next == 0)
            return next;
    return MIN(2 * parts, most);
}

static uint64_t most_loss_parts(const struct subject *subject)
{
    uint64_t parts = MOST_LOSS_PARTS;
    while (parts > subject->most.of[CHANGE_CHUNKED_LOSS])
        parts /= 2;
    return parts > 1 ? parts : 0;
}

/* All but checkpointing, whose amount is found by halving. */
static candidate_list list_slower(const struct subject *subject, struct changes base,
                                  bool may_split)
{
    candidate_list list = {0};
    ARRAY_PUSH(&list)->changes = base;
    for (uint64_t parts = 2; parts <= most_loss_parts(subject); parts *= 2)
        add_twins(&list, 1, CHANGE_CHUNKED_LOSS, parts,
                  TIME_OF_SLICED_LOSS + TIME_OF_A_SLICE * (double)parts);
    size_t count = list.count;
    uint64_t batch = may_split ? subject->most.of[CHANGE_ACCUMULATION] : 0;
    for (uint64_t parts = 1; (parts = next_parts(batch, parts));)
        add_twins(&list, count, CHANGE_ACCUMULATION, parts, TIME_OF_A_PART * (double)(parts - 1));
    ARRAY_SORT(&list, by_cost);
    return list;
}

/* Sets the fewest layers, up to `most`, with which it fits. */
static bool fit_layers(const struct search *search, struct changes *changes, uint64_t most)
{
    if (fits(search, *changes))
        return true;
    bool all_or_none = search->subject->whole_model_only;
    if (!most || (all_or_none && most < search->subject->most.of[CHANGE_CHECKPOINTING]) ||
        !fits(search, changes_with(*changes, CHANGE_CHECKPOINTING, most)))
        return false;
    for (uint64_t too_few = 0; !all_or_none && most - too_few > 1;) {
        uint64_t middle = too_few + (most - too_few) / 2;
        *(fits(search, changes_with(*changes, CHANGE_CHECKPOINTING, middle)) ? &most : &too_few) =
            middle;
    }
    changes->of[CHANGE_CHECKPOINTING] = most;
    return true;
}

static bool find_fastest(const struct search *search, struct changes base, bool may_split,
                         struct changes *found)
{
    candidate_list list = list_slower(search->subject, base, may_split);
    double layers = (double)search->subject->most.of[CHANGE_CHECKPOINTING], best = INFINITY;
    double each = TIME_OF_CHECKPOINTING / fmax(layers, 1);
    for (size_t i = 0; i < list.count && list.items[i].cost < best; i++) {
        struct candidate *candidate = &list.items[i];
        double affordable = fmin(layers, ceil((best - candidate->cost) / each) - 1);
        if (!fit_layers(search, &candidate->changes, (uint64_t)affordable))
            continue;
        *found = candidate->changes;
        best = candidate->cost + each * (double)found->of[CHANGE_CHECKPOINTING];
    }
    ARRAY_FREE(&list);
    return best < INFINITY;
}

static struct changes with_fused(const struct subject *subject, struct changes changes)
{
    if (!changes.of[CHANGE_LIGHTER_OPTIMIZER])
        changes.of[CHANGE_FUSED_OPTIMIZER] = subject->most.of[CHANGE_FUSED_OPTIMIZER];
    return changes;
}

#define EXTREMES 4

/* All that a concession leaves to do. Parts of a batch or a loss keep gradients for longer, which
 * can cost more than it saves, so each comes with and without them. */
static struct changes extreme(const struct subject *subject, const struct candidate *concession,
                              unsigned which)
{
    struct changes changes = with_fused(subject, concession->changes);
    uint64_t parts = MIN(subject->most.of[CHANGE_ACCUMULATION], MOST_BATCH_PARTS);
    changes.of[CHANGE_EXPANDABLE_SEGMENTS] = subject->most.of[CHANGE_EXPANDABLE_SEGMENTS];
    changes.of[CHANGE_CHECKPOINTING] = subject->most.of[CHANGE_CHECKPOINTING];
    changes.of[CHANGE_ACCUMULATION] = which & 1 || !concession->may_split || parts < 2 ? 0 : parts;
    changes.of[CHANGE_CHUNKED_LOSS] = which & 2 ? 0 : most_loss_parts(subject);
    return changes;
}

/* Expandable segments are free, but do not work everywhere. So they come in where they spare the
 * job all that costs time, or a further concession. */
static bool find_under(const struct search *search, const struct candidate *concession,
                       struct changes *found)
{
    const struct subject *subject = search->subject;
    struct changes base = with_fused(subject, concession->changes);
    uint64_t can_expand = subject->most.of[CHANGE_EXPANDABLE_SEGMENTS];
    struct changes expanded = changes_with(base, CHANGE_EXPANDABLE_SEGMENTS, can_expand);
    const struct changes at_full_speed[] = {
        concession->changes, base,
        changes_with(concession->changes, CHANGE_EXPANDABLE_SEGMENTS, can_expand), expanded};
    for (size_t i = 0; i < COUNT_OF(at_full_speed); i++)
        if (fits(search, *found = at_full_speed[i]))
            return true;
    unsigned which = 0;
    while (which < EXTREMES && !fits(search, extreme(subject, concession, which)))
        which++;
    if (which == EXTREMES ||
        !(find_fastest(search, base, concession->may_split, found) ||
          (can_expand && find_fastest(search, expanded, concession->may_split, found))))
        return false;
    if (fits(search, changes_with(*found, CHANGE_FUSED_OPTIMIZER, 0)))
        found->of[CHANGE_FUSED_OPTIMIZER] = 0;
    return true;
}

bool search_changes(const struct subject *subject, uint64_t gpu_bytes, struct changes *found)
{
    const struct search search = {subject, gpu_bytes};
    candidate_list concessions = list_concessions(subject);
    size_t i = 0;
    while (i < concessions.count && !find_under(&search, &concessions.items[i], found))
        i++;
    bool is_found = i < concessions.count;
    ARRAY_FREE(&concessions);
    return is_found;
}

uint64_t search_memory_with(const struct subject *subject, const struct changes *changes)
{
    uint64_t low = subject->weigh(subject->context, changes, 0).allocated / MIB, high = low + 1;
    for (; !fits(&(struct search){subject, high * MIB}, *changes); high *= 2)
        if (high > LARGEST_GPU / MIB)
            return 0;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        *(fits(&(struct search){subject, middle * MIB}, *changes) ? &high : &low) = middle;
    }
    return high * MIB;
}

uint64_t search_least_memory(const struct subject *subject)
{
    candidate_list concessions = list_concessions(subject);
    uint64_t least = 0;
    for (size_t i = concessions.count; i-- > 0;)
        for (unsigned which = 0; which < EXTREMES; which++) {
            struct changes changes = extreme(subject, &concessions.items[i], which);
            if (least && (least == MIB || !fits(&(struct search){subject, least - MIB}, changes)))
                continue;
            uint64_t memory = search_memory_with(subject, &changes);
            least = !least || (memory && memory < least) ? memory : least;
        }
    ARRAY_FREE(&concessions);
    return least;
}
