#include "report/analysis/advice/rehearsal.h"

#include "report/base/gpus.h"
#include "report/base/size.h"

/* The second step is the first with the optimizer's state, and the third starts from its cache. */
#define STEPS 3

/* The share of the allocator's room that a plan leaves free for the estimate's error: the bound to
 * which the tests hold its peak, and twice that where part of the step never ran. */
#define MARGIN 0.05
#define WIDE_MARGIN 0.10
/* And beside that, without expandable segments. Which gaps the cache is left with hangs on the
 * exact order of requests, which is not known of a script that has been changed. */
#define GAP_MARGIN 0.11

struct rehearsal {
    bool fits;
    /* Their peaks. Where it does not fit, no more than they would be. */
    uint64_t allocated, reserved;
};

/* When a piece is allocated, or freed. */
struct cue {
    double time;
    uint32_t piece;
    bool is_birth;
};

typedef ARRAY(struct cue) cue_list;

COMPARATOR(by_time, struct cue, COMPARE(a->time, b->time) ?: COMPARE(a->is_birth, b->is_birth) ?: COMPARE(a->piece, b->piece))

/* Made once, and kept from step to step. */
static bool is_resident(const struct piece *piece)
{
    return piece->born == 0 && isinf(piece->dies);
}

/* Times are nearly whole numbers, each with few cues: they are dealt out to those, and only then
 * sorted. */
static void sort_cues(cue_list *cues, size_t last_time)
{
    AUTO_FREE size_t *ends = xcalloc(last_time + 2, sizeof *ends);
    struct cue *sorted = xcalloc(cues->count + 1, sizeof *sorted);
    ARRAY_FOREACH (cue, cues)
        ends[(size_t)cue->time + 1]++;
    for (size_t time = 0; time <= last_time; time++)
        ends[time + 1] += ends[time];
    ARRAY_FOREACH (cue, cues)
        sorted[ends[(size_t)cue->time]++] = *cue;
    for (size_t time = 0, start = 0; time <= last_time; start = ends[time++])
        if (ends[time] - start > 1)
            sort_items(sorted + start, ends[time] - start, sizeof *sorted, by_time);
    free(cues->items);
    cues->items = sorted;
    cues->capacity = cues->count;
}

static cue_list list_cues(const struct variant *variant)
{
    cue_list cues = {0};
    double last = 0;
    for (uint32_t i = 0; i < variant->pieces.count; i++) {
        const struct piece *piece = &variant->pieces.items[i];
        if (piece->bytes <= 0 || piece->born >= piece->dies)
            continue;
        bool is_state = is_resident(piece) && piece->bucket == BUCKET_OPTIMIZER;
        double born = is_state ? variant->update + 0.1 : fmax(piece->born, 0);
        *ARRAY_PUSH(&cues) = (struct cue){born, i, true};
        if (!isinf(piece->dies))
            *ARRAY_PUSH(&cues) = (struct cue){piece->dies, i, false};
        last = fmax(last, isinf(piece->dies) ? born : piece->dies);
    }
    sort_cues(&cues, (size_t)last);
    return cues;
}

static uint64_t request_of(const struct piece *piece)
{
    return (uint64_t)fmin(ceil(piece->bytes), (double)LARGEST_REQUEST);
}

/* The most that a steady step asks for at once. */
static uint64_t most_asked(const struct variant *variant, const cue_list *cues)
{
    double live = 0, most = 0;
    ARRAY_FOREACH (piece, &variant->pieces)
        live += is_resident(piece) ? piece->bytes : 0;
    most = live;
    ARRAY_FOREACH (cue, cues) {
        const struct piece *piece = &variant->pieces.items[cue->piece];
        if (!is_resident(piece))
            live += cue->is_birth ? piece->bytes : -piece->bytes;
        most = fmax(most, live);
    }
    return estimate_bytes(most);
}

struct stage {
    struct allocator allocator;
    uint32_t *blocks; /* by piece */
    uint64_t allocated, peak;
};

static void give_back(struct stage *stage, uint32_t piece)
{
    if (!stage->blocks[piece])
        return;
    stage->allocated -= stage->allocator.blocks.items[stage->blocks[piece]].size;
    allocator_give_back(&stage->allocator, stage->blocks[piece]);
    stage->blocks[piece] = 0;
}

static bool play_step(struct stage *stage, const struct variant *variant, const cue_list *cues)
{
    ARRAY_FOREACH (cue, cues) {
        const struct piece *piece = &variant->pieces.items[cue->piece];
        if (!cue->is_birth) {
            give_back(stage, cue->piece);
        } else if (!stage->blocks[cue->piece]) {
            /* Collectives run on streams of their own, which share no blocks with the rest. */
            uint32_t arena = piece->bucket == BUCKET_COMMUNICATION && !piece->block;
            uint32_t block = allocator_take(&stage->allocator, arena, request_of(piece));
            if (!block)
                return false;
            stage->blocks[cue->piece] = block;
            stage->allocated += stage->allocator.blocks.items[block].size;
            stage->peak = MAX(stage->peak, stage->allocated);
        }
    }
    /* What it hands to the next step is among that one's pieces, as there from its start. */
    for (uint32_t i = 0; i < variant->pieces.count; i++)
        if (!is_resident(&variant->pieces.items[i]))
            give_back(stage, i);
    return true;
}

static struct rehearsal play(const struct variant *variant, const struct settings *settings,
                             uint64_t device_bytes, uint64_t outside)
{
    cue_list cues = list_cues(variant);
    uint64_t asked = most_asked(variant, &cues);
    struct rehearsal rehearsal = {asked + outside <= device_bytes, asked, asked};
    if (rehearsal.fits) {
        struct stage stage = {.blocks = xcalloc(variant->pieces.count + 1, sizeof *stage.blocks)};
        allocator_init(&stage.allocator);
        allocator_add_arena(&stage.allocator, false);
        allocator_add_arena(&stage.allocator, false);
        stage.allocator.settings = *settings;
        stage.allocator.device_bytes = device_bytes;
        stage.allocator.outside = outside;
        for (int step = 0; step < STEPS && rehearsal.fits; step++)
            rehearsal.fits = play_step(&stage, variant, &cues);
        rehearsal.allocated = MAX(asked, stage.peak);
        rehearsal.reserved = MAX(asked, stage.allocator.peak_reserved);
        allocator_deinit(&stage.allocator);
        free(stage.blocks);
    }
    ARRAY_FREE(&cues);
    return rehearsal;
}

static double margin_of(const struct conditions *conditions, const struct changes *changes,
                        bool expands)
{
    /* Another optimizer's update never ran, and its kernels have scratch of their own. */
    bool is_rough = conditions->is_rough || changes->of[CHANGE_LIGHTER_OPTIMIZER];
    double margin = is_rough ? WIDE_MARGIN : MARGIN;
    return expands ? margin : fmax(margin + GAP_MARGIN, conditions->untidiness);
}

struct demand rehearse(const struct variant *variant, const struct changes *changes,
                       const struct conditions *conditions, uint64_t gpu_bytes)
{
    struct settings settings = conditions->settings;
    settings.expandable |= changes->of[CHANGE_EXPANDABLE_SEGMENTS] != 0;
    uint64_t outside = conditions->outside;
    if (changes->of[CHANGE_SHARDING] && !conditions->has_nccl)
        outside += NCCL_ALLOWANCE;
    double margin =
        conditions->keeps_margin ? margin_of(conditions, changes, settings.expandable) : 0;
    uint64_t room = less_or_zero(gpu_bytes, outside);
    uint64_t spare = room - (uint64_t)((double)room / (1 + margin));

    struct rehearsal played =
        play(variant, &settings, gpu_bytes ?: UNLIMITED_MEMORY, outside + spare);
    struct demand demand = {MAX(played.allocated, conditions->elsewhere),
                            MAX(played.reserved, conditions->elsewhere) + outside};
    if (!played.fits || demand.total + spare > gpu_bytes)
        demand.total = MAX(demand.total, gpu_bytes + 1);
    return demand;
}
