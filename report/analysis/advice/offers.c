/* Which changes a traced job has not made yet, and which of those can be weighed. */
#include <string.h>

#include "report/analysis/advice/described_job.h"
#include "report/analysis/advice/traced_job.h"
#include "report/analysis/cache/cache.h"
#include "report/read/inventory.h"

/* The classes in torch.optim that take `fused=True`. */
#define FUSABLE " Adam AdamW SGD Adagrad "
/* Fewer frozen weights than one part in this many are buffers, or not worth a change. */
#define LEAST_FROZEN 10

#define COMPILED "the compiler chooses anew what to keep for backward"
#define OWN_PRECISION "DeepSpeed keeps its own copies of the weights"
#define SECOND_ORDER "backward builds a graph of its own, which keeps what it uses"

static void offer(struct traced_job *job, enum change change, uint64_t most, const char *doubt)
{
    job->subject.most.of[change] = doubt ? 0 : most;
    job->withheld[change] = most ? doubt : NULL;
}

/* Of the step's own work, and not of a text encoder that ran once. */
static uint64_t evidence_of_passes(const struct sample *sample)
{
    uint64_t evidence = 0;
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->phase == PHASE_FORWARD || block->phase == PHASE_BACKWARD)
            evidence |= block_origin(sample, block)->evidence;
    return evidence;
}

/* Where the calls of backward were not observed, the backward of a backward shows by its nodes,
 * such as ConvolutionBackwardBackward0. */
static bool is_second_order(const struct device_report *device)
{
    const struct sample *sample = &device->theory->sample;
    if (device->model.backward_kinds & BACKWARD_CREATES_GRAPH)
        return true;
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->phase == PHASE_BACKWARD &&
            strstr(block_origin(sample, block)->operator_name, "BackwardBackward"))
            return true;
    return false;
}

static bool has_batch_norm(const struct sample *sample)
{
    ARRAY_FOREACH (block, &sample->blocks) {
        const struct origin *origin = block_origin(sample, block);
        if (block->phase == PHASE_FORWARD && (strstr(origin->module_class, "BatchNorm") ||
                                              strstr(origin->operator_name, "batch_norm")))
            return !strstr(origin->module_class, "Frozen");
    }
    return false;
}

/* A compiled graph shows no checkpoint. But where it has them, all that it saves layer after layer
 * is of one size: their inputs. */
static bool saves_only_inputs(const struct baseline *baseline)
{
    const struct sample *sample = baseline->sample;
    const struct shape *shapes = sample->catalog->shapes.items;
    AUTO_FREE uint64_t *times = xcalloc(sample->catalog->shapes.count, sizeof *times);
    uint64_t all = 0, of_one_size = 0, size = 0;
    ARRAY_FOREACH (block, &sample->blocks)
        times[block->shape] += block->phase == PHASE_FORWARD && block->bucket == BUCKET_ACTIVATION;
    for (size_t i = 0; i < sample->catalog->shapes.count; i++)
        if (times[i] > 2 * baseline->passes.count) {
            all += times[i] * shapes[i].elements;
            size = MAX(size, shapes[i].elements);
        }
    for (size_t i = 0; i < sample->catalog->shapes.count; i++)
        of_one_size += shapes[i].elements == size ? times[i] * size : 0;
    return of_one_size >= all - all / 10;
}

/* Of a backward pass that never ran, only what autograd was seen to keep counts. */
static bool is_kept_for_backward(const struct sample_block *block)
{
    bool is_seen = block->freed_after != block->stack ||
                   (block->roles & (BLOCK_SAVED | BLOCK_PACKED)) == BLOCK_SAVED;
    return block->freed_after && is_seen;
}

/* Whether units keep more for backward than the tensor that they hand on. The one that a failure
 * cut short always seems to. */
static bool has_more_to_drop(const struct baseline *baseline)
{
    size_t keeping = 0;
    ARRAY_FOREACH (unit, &baseline->units) {
        uint64_t kept = 0;
        for (size_t i = unit->first; i <= unit->last; i++) {
            const struct sample_block *block = &baseline->sample->blocks.items[i];
            if (is_kept_for_backward(block) && !(baseline->marks[i] & MARK_HANDED_ON))
                kept += block->bytes;
        }
        keeping += kept > (unit->output ? unit->output->bytes / 2 : 0);
    }
    return keeping > (baseline->sample->projected ? 1 : 0);
}

static const struct finding *find_finding(const struct device_report *device, const char *kind)
{
    ARRAY_FOREACH (finding, &device->findings)
        if (!strcmp(finding->kind, kind))
            return finding;
    return NULL;
}

static bool is_from_timm(const struct baseline *baseline)
{
    const struct sample *sample = baseline->sample;
    if (!baseline->layer || !baseline->units.count)
        return false;
    for (uint32_t stack = sample->blocks.items[baseline->units.items->first].stack; stack;
         stack = stack_caller(sample->catalog, stack))
        if (strstr(stack_frame(sample->catalog, stack)->file, "/timm/models/"))
            return true;
    return false;
}

static void offer_checkpointing(struct traced_job *job, uint64_t seen, const char *doubt)
{
    const struct baseline *baseline = &job->baseline;
    struct subject *subject = &job->subject;
    const struct finding *inert = find_finding(job->device, "inert_checkpointing");
    subject->checkpointing_words = inert                    ? inert->advice
                                   : is_from_timm(baseline) ? "model.set_grad_checkpointing()"
                                                            : NULL;
    subject->has_some_checkpointing = seen & (SEEN_CHECKPOINT | SEEN_RECOMPUTE);
    /* A step that is known only in part cannot tell how few layers would do. */
    subject->whole_model_only = !baseline->has_places || inert || !baseline->sample->whole;
    bool is_open = baseline->layers > 1;
    if (subject->has_some_checkpointing)
        is_open &= baseline->layer && has_more_to_drop(baseline);
    else if (seen & SEEN_COMPILED)
        is_open = !saves_only_inputs(baseline);
    if (seen & SEEN_COMPILED && !subject->layer)
        subject->layer = "layer";
    offer(job, CHANGE_CHECKPOINTING, is_open ? MAX(baseline->layers, 1) : 0, doubt);
}

/* The innermost frame of torch.optim's that is an optimizer's method. */
static const char *class_of_optimizer(const struct sample *sample, const struct sample_block *block)
{
    for (uint32_t stack = block->stack; stack; stack = stack_caller(sample->catalog, stack)) {
        const struct frame *frame = stack_frame(sample->catalog, stack);
        if (has_word(frame->self_ancestry, "Optimizer"))
            return strstr(frame->file, "torch/optim/") ? frame->self_class : NULL;
    }
    return NULL;
}

/* One that has yet to take a step has left no frame. */
static const char *class_of_listed_optimizer(const struct inventory *inventory)
{
    return inventory && inventory->optimizers.count ? inventory->optimizers.items[0].class_name
                                                    : NULL;
}

static void offer_optimizers(struct traced_job *job)
{
    const struct sample *sample = job->baseline.sample;
    const struct traits *traits = job->baseline.traits;
    enum optimizer optimizer = traits->job.optimizer;
    const char *name = NULL;
    bool has_scratch = false;
    ARRAY_FOREACH (block, &sample->blocks) {
        if (block->phase != PHASE_OPTIMIZER || block->bucket != BUCKET_TEMPORARY)
            continue;
        has_scratch = true;
        name = name ?: class_of_optimizer(sample, block);
    }
    if (!name && sample->projected)
        name = class_of_listed_optimizer(job->device->model.inventory);
    job->subject.optimizer_class = name;
    bool fuses = name && has_word(FUSABLE, name);
    offer(job, CHANGE_FUSED_OPTIMIZER,
          has_scratch && fuses && traits->job.optimizer_kernel != KERNEL_FUSED, NULL);
    offer(job, CHANGE_LIGHTER_OPTIMIZER, has_lighter_optimizer(optimizer) && traits->state_bytes,
          NULL);
}

static void offer_frozen(struct traced_job *job, const char *doubt)
{
    const struct traits *traits = job->baseline.traits;
    double least = (double)traits->parameter_bytes / LEAST_FROZEN;
    if (traits->sharded)
        return;
    bool halves = variant_frozen_bytes(&job->as_traced, CHANGE_FROZEN_16BIT) > least;
    offer(job, CHANGE_FROZEN_16BIT, halves, doubt);
    offer(job, CHANGE_FROZEN_4BIT,
          !traits->job.weight_bits &&
              variant_frozen_bytes(&job->as_traced, CHANGE_FROZEN_4BIT) > least,
          doubt);
}

static void offer_sharding(struct traced_job *job, const char *doubt)
{
    const struct device_report *device = job->device;
    const struct job *request = device->request->theory;
    const struct subject *subject = &job->subject;
    /* DeepSpeed's stage decides what is sharded, and a trace does not show it. */
    if (device->model.evidence & SEEN_DEEPSPEED || (subject->is_sharded && subject->gpus < 2) ||
        !job->baseline.traits->parameter_bytes)
        return;
    bool is_chosen = request && request->gpus > subject->gpus;
    offer(job, CHANGE_SHARDING,
          is_chosen ? request->gpus : most_gpus(subject->gpus, subject->is_sharded), doubt);
}

static void offer_for_training(struct traced_job *job)
{
    const struct baseline *baseline = &job->baseline;
    const struct sample *sample = baseline->sample;
    uint64_t seen = evidence_of_passes(sample);
    const char *second_order = is_second_order(job->device) ? SECOND_ORDER : NULL;
    const char *doubt = second_order ?: seen & SEEN_COMPILED ? COMPILED : NULL;
    const struct shape *logits = baseline->logits;
    bool is_fp32 = baseline->traits->job.precision == PRECISION_FP32 &&
                   !(job->device->model.evidence & SEEN_AUTOCAST);

    offer(job, CHANGE_MIXED_PRECISION, is_fp32,
          job->device->model.evidence & SEEN_DEEPSPEED ? OWN_PRECISION : doubt);
    offer(job, CHANGE_CHUNKED_LOSS, logits ? logits->elements / logits->dims[logits->rank - 1] : 0,
          doubt);
    offer_checkpointing(job, seen, doubt);
    offer_optimizers(job);
    offer_frozen(job, doubt);
    offer_sharding(job, second_order);
}

/* The formula knows the layers and the logits that the run never reached. */
static void offer_by_formula(struct traced_job *job)
{
    struct changes most = described_job_offers(&job->formula->job);
    static const enum change unseen[] = {CHANGE_CHUNKED_LOSS, CHANGE_ACCUMULATION,
                                         CHANGE_CHECKPOINTING, CHANGE_FROZEN_16BIT,
                                         CHANGE_FROZEN_4BIT};
    for (size_t i = 0; i < COUNT_OF(unseen); i++)
        offer(job, unseen[i], most.of[unseen[i]], job->withheld[unseen[i]]);
    job->subject.batch = job->formula->job.batch;
    job->subject.whole_model_only = job->subject.checkpointing_words;
    job->subject.evidence |= SEEN_TRANSFORMERS;
}

/* "Sequential" does not say which modules are meant, so the first is named too. */
static char *word_layer(const struct baseline *baseline)
{
    if (baseline->second_layer && baseline->library == SEEN_TRANSFORMERS)
        return xasprintf("%s and %s", baseline->layer, baseline->second_layer);
    if (!baseline->first_layer || strcmp(baseline->layer, "Sequential") != 0)
        return NULL;
    AUTO_FREE char *path = inventory_path(baseline->inventory, baseline->first_layer);
    return xasprintf("%s like %s", baseline->layer, path);
}

/* A trainer's setting holds even where the step was cut short. */
static uint64_t passes_of_a_step(const struct traced_job *job)
{
    const struct inventory *inventory = job->device->model.inventory;
    double set = inventory ? setting_number(inventory->trainer, "gradient_accumulation_steps") : 0;
    if (set > 1)
        return estimate_bytes(fmin(set, UINT32_MAX));
    return job->baseline.traits->job.accumulation ? job->baseline.passes.count : 1;
}

void offers_find(struct traced_job *job)
{
    const struct device_report *device = job->device;
    const struct baseline *baseline = &job->baseline;
    const struct traits *traits = baseline->traits;
    struct subject *subject = &job->subject;
    const struct gpu_profile *target = device->request->target.gpu;
    int major = target ? target->major : device->info->compute_major;
    uint64_t model_libraries = SEEN_TRANSFORMERS | SEEN_DIFFUSERS;

    subject->evidence = device->model.evidence;
    if (traits->trains)
        subject->evidence = (subject->evidence & ~model_libraries) | baseline->library |
                            (evidence_of_passes(baseline->sample) & SEEN_DIFFUSERS);
    subject->batch = baseline->batch;
    subject->accumulation = passes_of_a_step(job);
    subject->gpus = (uint64_t)MAX(device->source->run.world_size, 1);
    subject->is_sharded = traits->sharded;
    subject->optimizer = traits->job.optimizer;
    job->layer_words = word_layer(baseline);
    subject->layer = job->layer_words ?: baseline->layer;
    subject->inference = !traits->trains;
    subject->lacks_bf16 = lacks_bf16(major);

    offer(job, CHANGE_EXPANDABLE_SEGMENTS,
          !job->settings.expandable && !job->settings.async_backend &&
              !device->cache->what_if.has_own_pages,
          NULL);
    subject->mixes_samples = traits->trains && has_batch_norm(baseline->sample);
    /* Batch norm needs two samples. */
    uint64_t parts = subject->mixes_samples ? baseline->batch / 2 : baseline->batch;
    offer(job, CHANGE_ACCUMULATION, parts > 1 ? parts : 0, NULL);
    if (baseline->passes.count)
        offer_for_training(job);
    else if (subject->inference)
        offer_frozen(job, NULL);
    if (job->formula)
        offer_by_formula(job);
}
