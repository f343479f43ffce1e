/* A checkpoint that was read straight onto a GPU, where the model has its own copy of it, or onto
 * a GPU that the process does not work on. Loaded tensors that are themselves used are no fault. */
#include <string.h>

#include "report/analysis/core/cures.h"
#include "report/analysis/findings/holder_words.h"
#include "report/base/size.h"

static bool is_loaded(const struct context *context, const struct live_block *block)
{
    return context_evidence(context, block->stack) & SEEN_TORCH_LOAD &&
           block->bucket != BUCKET_PARAMETER && block->verdict != VERDICT_RESUMED_STATE;
}

/* torch.load allocates bare storages, so only sizes can be matched, in either width. */
static struct intern_table weight_sizes(const struct context *context)
{
    struct intern_table sizes = {0};
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        const struct shape *shape = context_shape(context, holding->block.shape);
        if (holding->block.bucket != BUCKET_PARAMETER ||
            context_evidence(context, holding->block.stack) & SEEN_TORCH_LOAD)
            continue;
        uint64_t candidates[] = {shape->requested, 2 * shape->elements, 4 * shape->elements};
        for (size_t i = 0; i < COUNT_OF(candidates); i++)
            if (candidates[i])
                intern(&sizes, &candidates[i], sizeof candidates[i]);
    }
    return sizes;
}

/* Tensors go back to the GPU that they were saved from, which is usually the first. */
static bool is_foreign_device(const struct context *context)
{
    const struct device_report *device = context->device;
    return device->source->devices.count > 1 && !device->model.forward_passes &&
           !device->model.backward_passes && !device->usage->bucket_peaks[BUCKET_PARAMETER];
}

static char *word_advice(const struct context *context, uint32_t stack)
{
    const struct origin *origin = origin_of(context->device->origins, stack);
    if (strstr(stack_frame(context->device->catalog, origin->python)->file, "safetensors"))
        return xstrdup("Pass `device=\"cpu\"` to `load_file`, and `del` the result after "
                       "`load_state_dict`.");
    /* The user's own call of torch.load takes the plain cure under any library. */
    return cure_words(CURE_LOAD_ON_CPU, origin->model == origin->user ? 0 : origin->evidence, NULL);
}

static char *word_summary(const struct context *context, bool foreign)
{
    if (foreign)
        return xasprintf("A checkpoint was loaded onto GPU %d, likely where it was saved from, "
                         "though this process works on another. Every rank does the same.",
                         context->device->info->index);
    return xasprintf("A checkpoint was loaded onto the GPU, beside the model's own copy, and is "
                     "%sthere at %s.",
                     context->worst->mark.step ? "still " : "", worst_moment_name(context));
}

DETECTOR(checkpoint_load)
{
    if (!(context->device->model.evidence & SEEN_TORCH_LOAD))
        return;
    bool foreign = is_foreign_device(context);
    struct intern_table sizes = weight_sizes(context);
    uint64_t bytes = 0;
    uint32_t stack = 0;
    ARRAY_FOREACH (holding, &context->worst->holdings) {
        uint64_t size = context_shape(context, holding->block.shape)->requested;
        uint32_t id = 0;
        if (is_loaded(context, &holding->block) &&
            (foreign || intern_find(&sizes, &size, sizeof size, &id))) {
            bytes += holding->bytes;
            stack = stack ?: holding->block.stack;
        }
    }
    intern_deinit(&sizes);
    if (!is_worth_a_change(context, bytes))
        return;
    struct finding *finding = finding_add(context, bytes, stack);
    finding->summary = word_summary(context, foreign);
    finding_seek_holder(finding, context,
                        origin_of(context->device->origins, stack)->user ?: stack);
    finding->advice = word_advice(context, stack);
}
