#include "report/analysis/step/layers.h"

#include <string.h>

#define MOST_NESTED_MODULES 32
#define MOST_CANDIDATES 256

/* One allocation, as seen from a module's forward() above it. */
struct sighting {
    uint32_t block;
    uint32_t ordinal; /* among the allocations that are looked at */
    uint32_t frame;   /* the stack that ends at that forward() */
};

struct candidate {
    const char *class_name;
    const struct frame *frame; /* of its forward(), where it was first seen */
    int nesting; /* modules of the same class above it, as in a Sequential of Sequentials */
    bool has_children, is_custom; /* the second: not one of torch.nn's own */
    size_t depth;                 /* modules above it, where it was first seen */
    struct layers layers;
    uint64_t work_bytes;
    ARRAY(struct sighting) sightings;
};

typedef ARRAY(struct candidate) candidate_list;

/* Scratch counts too, as a checkpointed layer saves next to nothing. */
static uint64_t work_in(const struct sample_block *block)
{
    return block->bucket == BUCKET_ACTIVATION || block->bucket == BUCKET_TEMPORARY ? block->bytes
                                                                                   : 0;
}

static bool is_forward_frame(const struct frame *frame)
{
    const char *dot = strrchr(frame->function, '.');
    return frame->self_class[0] && !strcmp(dot ? dot + 1 : frame->function, "forward") &&
           has_word(frame->self_ancestry, "Module");
}

static struct candidate *candidate_for(candidate_list *candidates, const char *name, int nesting)
{
    ARRAY_FOREACH (candidate, candidates)
        if (candidate->class_name == name && candidate->nesting == nesting)
            return candidate;
    if (candidates->count == MOST_CANDIDATES)
        return NULL;
    struct candidate *added = ARRAY_PUSH(candidates);
    *added = (struct candidate){.class_name = name, .nesting = nesting};
    return added;
}

static void see_block(const struct sample *sample, candidate_list *candidates, uint32_t index,
                      uint32_t ordinal)
{
    const struct catalog *catalog = sample->catalog;
    const struct sample_block *block = &sample->blocks.items[index];
    uint32_t frames[MOST_NESTED_MODULES];
    size_t count = 0;
    for (uint32_t stack = block_origin(sample, block)->python; stack && count < COUNT_OF(frames);
         stack = stack_caller(catalog, stack))
        if (is_forward_frame(stack_frame(catalog, stack)))
            frames[count++] = stack;
    for (size_t i = 0; i < count; i++) {
        const struct frame *frame = stack_frame(catalog, frames[i]);
        int nesting = 0;
        for (size_t outer = i + 1; outer < count; outer++)
            nesting += stack_frame(catalog, frames[outer])->self_class == frame->self_class;
        struct candidate *candidate = candidate_for(candidates, frame->self_class, nesting);
        if (!candidate)
            continue;
        if (!candidate->sightings.count) {
            candidate->depth = count - 1 - i;
            candidate->frame = frame;
        }
        candidate->has_children |= i > 0;
        candidate->is_custom |= !is_plumbing_frame(frame);
        candidate->work_bytes += work_in(block);
        *ARRAY_PUSH(&candidate->sightings) = (struct sighting){index, ordinal, frames[i]};
    }
}

/* A loop calls its layers from one line, with no allocation between them. A new call shows where
 * the run's first allocation recurs: after its last one, or after a later line of forward(). */
static void split_run(const struct sample *sample, const struct sighting *first,
                      const struct sighting *last, struct layers *layers)
{
    const struct sample_block *blocks = sample->blocks.items;
    size_t start = first->block;
    for (const struct sighting *at = first + 1; at <= last; at++) {
        bool wraps = blocks[at->block].stack == blocks[first->block].stack &&
                     blocks[at[-1].block].stack == blocks[last->block].stack;
        bool returns = block_origin(sample, &blocks[at->block])->python ==
                           block_origin(sample, &blocks[first->block])->python &&
                       stack_frame(sample->catalog, at->frame)->line <
                           stack_frame(sample->catalog, at[-1].frame)->line;
        if (wraps || returns) {
            *ARRAY_PUSH(&layers->calls) = (struct layer_call){start, at[-1].block};
            start = at->block;
        }
    }
    *ARRAY_PUSH(&layers->calls) = (struct layer_call){start, last->block};
}

static struct layers calls_of(const struct sample *sample, const struct candidate *candidate)
{
    struct layers layers = {.class_name = candidate->class_name};
    const struct sighting *first = candidate->sightings.items;
    const struct sighting *end = first + candidate->sightings.count;
    for (const struct sighting *at = first; at < end; at++) {
        if (at + 1 < end && at[1].ordinal == at->ordinal + 1 &&
            stack_caller(sample->catalog, at[1].frame) == stack_caller(sample->catalog, at->frame))
            continue;
        split_run(sample, first, at, &layers);
        first = at + 1;
    }
    /* A projection may go a block or two past the last layer before it finds that none follows. */
    const struct layer_call *last =
        layers.calls.count > 1 ? &layers.calls.items[layers.calls.count - 1] : NULL;
    layers.calls.count -= last && sample->blocks.items[last->first].projected &&
                          2 * (last->last - last->first) < last[-1].last - last[-1].first;
    return layers;
}

/* Returns how many separate stretches of the wanted kind the step has: its passes. */
static size_t see_blocks(const struct sample *sample, bool recomputed, candidate_list *candidates,
                         uint64_t *work_bytes)
{
    uint32_t ordinal = 0;
    size_t passes = 0;
    bool in_pass = false;
    for (uint32_t i = 0; i < sample->blocks.count; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        bool in_module =
            block_origin(sample, block)->evidence & (SEEN_MODULE_CALL | SEEN_RECOMPUTE);
        if (block->bucket == BUCKET_WORKSPACE || block->bucket == BUCKET_COMMUNICATION)
            continue;
        ordinal++;
        passes += block->phase == PHASE_FORWARD && !in_pass;
        in_pass = block->phase == PHASE_FORWARD;
        if (block->phase != (recomputed ? PHASE_BACKWARD : PHASE_FORWARD) || !in_module)
            continue;
        *work_bytes += work_in(block);
        see_block(sample, candidates, i, ordinal);
    }
    return passes;
}

/* The layer is the repeated module that allocates most, unless one inside it allocates about as
 * much: then the outer one is a stage of layers, or only their loop. What is called a few times a
 * pass, such as a whole encoder on two views, gives way to a module of modules with half its work.
 */
static bool is_better_layer(const struct candidate *inner, const struct candidate *best,
                            size_t passes)
{
    size_t calls = inner->layers.calls.count, best_calls = best->layers.calls.count;
    bool seldom = best_calls < 4 * passes && calls > best_calls && inner->has_children;
    return inner->depth > best->depth && calls >= best_calls &&
           inner->work_bytes >= best->work_bytes - best->work_bytes / (seldom ? 2 : 10);
}

COMPARATOR(by_work, struct candidate, COMPARE(b->work_bytes, a->work_bytes) ?: COMPARE(a->depth, b->depth) ?: strcmp(a->class_name, b->class_name))

struct layers layers_find(const struct sample *sample, bool recomputed)
{
    candidate_list candidates = {0};
    uint64_t all_work = 0;
    size_t passes = see_blocks(sample, recomputed, &candidates, &all_work);
    ARRAY_SORT(&candidates, by_work);
    const struct candidate *best = NULL;
    ARRAY_FOREACH (candidate, &candidates) {
        candidate->layers = calls_of(sample, candidate);
        bool repeats = candidate->layers.calls.count >= 2 * passes;
        if (repeats && (candidate->has_children || candidate->is_custom) &&
            candidate->work_bytes > all_work / 3 &&
            (!best || is_better_layer(candidate, best, passes)))
            best = candidate;
    }
    struct layers layers = best ? best->layers : (struct layers){0};
    ARRAY_FOREACH (candidate, &candidates) {
        if (candidate != best)
            ARRAY_FREE(&candidate->layers.calls);
        ARRAY_FREE(&candidate->sightings);
    }
    ARRAY_FREE(&candidates);
    return layers;
}

COMPARATOR(by_start, struct layer_call, COMPARE(a->first, b->first) ?: COMPARE(b->last, a->last))

struct layers layers_matching(const struct sample *sample, bool (*is_layer)(const struct frame *))
{
    candidate_list candidates = {0};
    uint64_t all_work = 0;
    see_blocks(sample, false, &candidates, &all_work);
    ARRAY_SORT(&candidates, by_work);
    struct layers all = {0};
    ARRAY_FOREACH (candidate, &candidates) {
        if (is_layer(candidate->frame)) {
            struct layers layers = calls_of(sample, candidate);
            if (!all.class_name)
                all.class_name = layers.class_name;
            else if (!all.second_class && layers.class_name != all.class_name)
                all.second_class = layers.class_name;
            ARRAY_FOREACH (call, &layers.calls)
                *ARRAY_PUSH(&all.calls) = *call;
            ARRAY_FREE(&layers.calls);
        }
        ARRAY_FREE(&candidate->sightings);
    }
    ARRAY_FREE(&candidates);
    ARRAY_SORT(&all.calls, by_start);
    size_t outermost = 0;
    ARRAY_FOREACH (call, &all.calls)
        if (!outermost || call->first > all.calls.items[outermost - 1].last)
            all.calls.items[outermost++] = *call;
    all.calls.count = outermost;
    return all;
}
