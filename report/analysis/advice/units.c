/* Cuts each pass into units, and finds when backward works on each. */
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "report/analysis/advice/baseline.h"

static bool is_saved_in_module(const struct sample *sample, const struct sample_block *block)
{
    return block->phase == PHASE_FORWARD && block->bucket == BUCKET_ACTIVATION &&
           block_origin(sample, block)->evidence & SEEN_MODULE_CALL;
}

/* Segments of the square root's length hold least: as many boundaries as tensors in one. */
static size_t saves_of_a_segment(const struct baseline *baseline)
{
    size_t count = 0;
    ARRAY_FOREACH (block, &baseline->sample->blocks)
        count += is_saved_in_module(baseline->sample, block);
    return (size_t)ceil(sqrt((double)count / (double)baseline->passes.count)) ?: 1;
}

static void cut_evenly(const struct sample *sample, const struct training_pass *pass,
                       size_t saves_each, unit_list *units)
{
    size_t saves = 0, next = pass->first;
    for (size_t i = pass->first; i < pass->end; i++) {
        if (!is_saved_in_module(sample, &sample->blocks.items[i]))
            continue;
        if (saves++ % saves_each == 0)
            *ARRAY_PUSH(units) = (struct unit_run){.first = next, .pass = pass};
        units->items[units->count - 1].last = i;
        next = i + 1;
    }
}

static bool outlives(const struct sample *sample, const struct unit_run *unit, size_t i)
{
    const struct sample_block *block = &sample->blocks.items[i];
    return block->bucket != BUCKET_WEIGHT_CAST &&
           (unit->last + 1 == sample->blocks.count ||
            block->dies > sample->blocks.items[unit->last + 1].born);
}

/* A unit that ends by adding in place, as a ResNet's does, made its result earlier. Backward is
 * done with that first. */
static const struct sample_block *first_to_go(const struct sample *sample,
                                              const struct unit_run *unit)
{
    const struct sample_block *first = NULL;
    for (size_t i = unit->first; i <= unit->last; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (outlives(sample, unit, i) && block_shape(sample, block)->rank > 1 &&
            (!first || block->dies < first->dies))
            first = block;
    }
    return first;
}

/* The largest result of the last operator whose results outlive the unit. Its others are a norm's
 * statistics, or a mask. */
static const struct sample_block *find_output(const struct sample *sample,
                                              const struct unit_run *unit)
{
    const struct sample_block *output = NULL;
    for (size_t i = unit->last + 1; i-- > unit->first;) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (output &&
            (block_origin(sample, block)->python != block_origin(sample, output)->python ||
             block_origin(sample, block)->operator_name !=
                 block_origin(sample, output)->operator_name))
            break;
        if (outlives(sample, unit, i) && (!output || block->bytes > output->bytes))
            output = block;
    }
    bool is_statistic = output && block_shape(sample, output)->rank == 1;
    return is_statistic ? first_to_go(sample, unit) ?: output : output;
}

static bool is_freed_by_backward(const struct unit_run *unit, const struct sample_block *block)
{
    return block->freed_after && block->bucket == BUCKET_ACTIVATION && block != unit->output;
}

/* The first block that is born after a time, or the count. */
static size_t first_born_after(const struct sample *sample, uint32_t time)
{
    size_t low = 0, high = sample->blocks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sample->blocks.items[middle].born > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* A node unpacks what it saved, allocates its gradients, and only then frees. */
static uint32_t start_of_node(const struct sample *sample, const struct sample_block *freed,
                              uint32_t earliest)
{
    uint32_t start = freed->dies;
    for (size_t i = first_born_after(sample, start); i-- > 0;) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (block->born < earliest ||
            block_origin(sample, block)->operator_name !=
                origin_of(sample->origins, freed->freed_after)->operator_name)
            break;
        start = block->born;
    }
    return start;
}

static bool runs_module(const struct sample *sample, const struct unit_run *unit, uint32_t module)
{
    for (size_t i = unit->first; module && i <= unit->last; i++)
        if (sample->blocks.items[i].module == module)
            return true;
    return false;
}

/* A selective checkpoint runs again well before backward frees anything that it stored. */
static uint32_t start_of_rerun(const struct sample *sample, const struct unit_run *unit,
                               uint32_t earliest)
{
    size_t end = first_born_after(sample, unit->backward_start);
    for (size_t i = first_born_after(sample, MAX(earliest, unit->forward_end)); i < end; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (block->verdict == VERDICT_RECOMPUTED && runs_module(sample, unit, block->module))
            return block->born;
    }
    return unit->backward_start;
}

/* What is freed before `earliest`, while the units after it run, it made for them. */
static void find_times(const struct sample *sample, struct unit_run *unit, uint32_t earliest)
{
    unit->forward_start = sample->blocks.items[unit->first].born;
    unit->forward_end = sample->blocks.items[unit->last].born + 1;
    unit->output = find_output(sample, unit);
    const struct sample_block *first_freed = NULL;
    for (size_t i = unit->first; i <= unit->last; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        if (!is_freed_by_backward(unit, block) || block->dies < earliest)
            continue;
        if (!first_freed || block->dies < first_freed->dies)
            first_freed = block;
        unit->backward_end = MAX(unit->backward_end, block->dies + 1);
        unit->last_saved = block->born;
    }
    if (first_freed) {
        unit->backward_start = start_of_node(sample, first_freed, earliest);
        unit->backward_start = start_of_rerun(sample, unit, earliest);
    } else if (unit->output && unit->output->freed_after) {
        unit->backward_start = unit->output->dies;
        unit->backward_end = unit->output->dies + 1;
    }
}

static bool has_next(const unit_list *units, size_t i)
{
    return i + 1 < units->count && units->items[i + 1].pass == units->items[i].pass;
}

/* A unit's backward lasts until that of the one before it begins. The first unit has none before
 * it, and takes as long as the second. */
static void join_backwards(unit_list *units)
{
    for (size_t i = units->count; i-- > 0;) {
        struct unit_run *unit = &units->items[i];
        bool has_previous = i > 0 && has_next(units, i - 1);
        uint32_t end = 0;
        if (has_previous)
            end = unit[-1].backward_start;
        else if (has_next(units, i))
            end = MIN(unit->backward_start + unit[1].backward_end - unit[1].backward_start,
                      unit->pass->backward_end);
        if (unit->backward_start && end > unit->backward_start &&
            (has_previous || end > unit->backward_end))
            unit->backward_end = end;
    }
}

static unit_list cut(const struct baseline *baseline, const struct layers *layers,
                     size_t saves_each)
{
    unit_list units = {0};
    ARRAY_FOREACH (pass, &baseline->passes) {
        if (!layers->class_name)
            cut_evenly(baseline->sample, pass, saves_each, &units);
        ARRAY_FOREACH (call, &layers->calls)
            if (call->first >= pass->first && call->last < pass->end)
                *ARRAY_PUSH(&units) = (struct unit_run){call->first, call->last, .pass = pass};
    }
    for (size_t i = units.count; i-- > 0;) {
        struct unit_run *unit = &units.items[i];
        find_times(baseline->sample, unit, has_next(&units, i) ? unit[1].backward_start + 1 : 0);
    }
    join_backwards(&units);
    return units;
}

static bool is_transformers_layer(const struct frame *frame)
{
    return has_word(frame->self_ancestry, "GradientCheckpointingLayer");
}

static bool is_diffusers_layer(const struct frame *frame)
{
    return !fnmatch("*diffusers/models/*", frame->file, 0) &&
           !fnmatch("@(*Res?(net)Block*|*TransformerBlock*|*DiTBlock)", frame->self_class,
                    FNM_EXTMATCH);
}

/* These libraries' switches checkpoint modules of several classes, and nothing between them. */
static struct layers find_library_layers(struct baseline *baseline)
{
    static const struct {
        uint64_t library;
        bool (*is_layer)(const struct frame *frame);
    } libraries[] = {{SEEN_DIFFUSERS, is_diffusers_layer},
                     {SEEN_TRANSFORMERS, is_transformers_layer}};
    uint64_t evidence = 0;
    ARRAY_FOREACH (block, &baseline->sample->blocks)
        if (block->phase == PHASE_FORWARD && block->freed_after)
            evidence |= block_origin(baseline->sample, block)->evidence;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (!(evidence & libraries[i].library))
            continue;
        struct layers layers = layers_matching(baseline->sample, libraries[i].is_layer);
        if (layers.class_name) {
            baseline->library = libraries[i].library;
            return layers;
        }
    }
    return (struct layers){0};
}

/* A model that is called from two lines of a pass may be one model, or two. */
static void find_places(struct baseline *baseline)
{
    const struct sample *sample = baseline->sample;
    baseline->has_places = baseline->layer && baseline->library != SEEN_DIFFUSERS;
    for (size_t i = 0; i < baseline->units.count; i++) {
        struct unit_run *unit = &baseline->units.items[i];
        if (i && unit[-1].pass == unit->pass) {
            unit->place = unit[-1].place + 1;
            uint32_t entry = block_origin(sample, &sample->blocks.items[unit->first])->entry;
            uint32_t before = block_origin(sample, &sample->blocks.items[unit[-1].first])->entry;
            if (stack_caller(sample->catalog, entry) != stack_caller(sample->catalog, before) &&
                !baseline->library)
                baseline->has_places = false;
        }
        baseline->layers = MAX(baseline->layers, unit->place + 1);
    }
}

static void mark_results(struct baseline *baseline, const struct unit_run *unit)
{
    const struct sample *sample = baseline->sample;
    uint32_t after = unit->last + 1 < sample->blocks.count
                         ? sample->blocks.items[unit->last + 1].born
                         : sample->end;
    for (size_t i = unit->first; i <= unit->last; i++) {
        const struct sample_block *block = &sample->blocks.items[i];
        bool is_used_later = block->dies > after && block->dies < unit->backward_start &&
                             block->bucket != BUCKET_WEIGHT_CAST &&
                             !(baseline->marks[i] & MARK_OF_KV_CACHE);
        if (block == unit->output || is_used_later)
            baseline->marks[i] |= MARK_HANDED_ON;
    }
}

/* The innermost module of the layers' class that holds all of a call, or NULL. */
static const struct listed_module *module_of_call(const struct baseline *baseline,
                                                  const struct layers *layers, size_t call)
{
    if (!baseline->inventory || call >= layers->calls.count)
        return NULL;
    const struct listed_module *all = baseline->inventory->modules.items;
    const struct sample_block *blocks = baseline->sample->blocks.items;
    const struct layer_call *span = &layers->calls.items[call];
    const struct listed_module *module =
        inventory_module(baseline->inventory, blocks[span->first].module);
    const struct listed_module *last =
        inventory_module(baseline->inventory, blocks[span->last].module);
    for (; module && last; module = module->parent == NOT_LISTED ? NULL : all + module->parent)
        if (!strcmp(module->class_name, layers->class_name) && module <= last &&
            last < all + module->end)
            return module;
    return NULL;
}

/* By its stacks alone, one Sequential whose children come round in turn looks like many calls. */
static bool is_one_call(const struct baseline *baseline, const struct layers *layers)
{
    const struct listed_module *second = module_of_call(baseline, layers, 1);
    const struct sample_block *blocks = baseline->sample->blocks.items;
    return second && second == module_of_call(baseline, layers, 0) &&
           blocks[layers->calls.items[0].first].module !=
               blocks[layers->calls.items[1].first].module;
}

void units_find(struct baseline *baseline, const struct layers *repeated)
{
    if (!baseline->passes.count)
        return;
    struct layers of_library = find_library_layers(baseline);
    bool repeats = !of_library.class_name && !is_one_call(baseline, repeated);
    const struct layers *layers = repeats ? repeated : &of_library;
    baseline->layer = layers->class_name;
    baseline->second_layer = layers->second_class;
    baseline->first_layer = module_of_call(baseline, layers, 0);
    baseline->units = cut(baseline, layers, saves_of_a_segment(baseline));
    baseline->shards = cut(baseline, layers, 1);
    ARRAY_FREE(&of_library.calls);
    find_places(baseline);
    ARRAY_FOREACH (unit, &baseline->units)
        mark_results(baseline, unit);
}

/* The first unit whose forward ends after a time. */
static size_t first_unit_after(const unit_list *units, double time)
{
    size_t low = 0, high = units->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (units->items[middle].forward_end > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const struct unit_run *unit_in_forward(const unit_list *units, double time)
{
    size_t i = first_unit_after(units, time);
    return i < units->count && units->items[i].forward_start <= time ? &units->items[i] : NULL;
}

const struct unit_run *unit_in_backward(const unit_list *units, double time)
{
    for (size_t i = first_unit_after(units, time); i-- > 0;) {
        const struct unit_run *unit = &units->items[i];
        if (time >= unit->pass->backward_end)
            break;
        if (unit->backward_start <= time && time < unit->backward_end)
            return unit;
    }
    return NULL;
}
