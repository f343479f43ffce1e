#include "report/analysis/step/need.h"

#include "report/analysis/formula/state.h"
#include "report/analysis/step/precedent.h"
#include "report/analysis/step/process_model.h"
#include "report/analysis/step/projection.h"
#include "report/analysis/step/rest_of_forward.h"
#include "report/analysis/step/rest_of_head.h"
#include "report/analysis/step/rest_of_step.h"
#include "report/analysis/step/unlike_layers.h"
#include "report/base/size.h"
#include "report/model/step_levels.h"

static struct sample copy_of(const struct sample *sample)
{
    struct sample copy = {sample->catalog,
                          sample->origins,
                          sample->step,
                          .end = sample->end,
                          .late_zero_grad = sample->late_zero_grad,
                          .inference_recurs = sample->inference_recurs,
                          .projected = true};
    ARRAY_FOREACH (block, &sample->blocks)
        *ARRAY_PUSH(&copy.blocks) = *block;
    return copy;
}

static const struct sample_block *request_of(const struct failed_step *step)
{
    return &step->failed->blocks.items[step->failed->blocks.count - 1];
}

/* Where the latest forward pass begins: after the backward pass or the update before it. */
static size_t start_of_pass(const struct sample *sample)
{
    size_t first = sample->blocks.count;
    for (bool in_forward = false; first && sample->blocks.items[first - 1].born; first--) {
        enum phase phase = sample->blocks.items[first - 1].phase;
        if (in_forward && (phase == PHASE_BACKWARD || phase == PHASE_OPTIMIZER))
            break;
        in_forward |= phase == PHASE_FORWARD;
    }
    return first;
}

static bool has_phase(const struct sample *sample, enum phase phase)
{
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->phase == phase)
            return true;
    return false;
}

static bool trainer_accumulates(const struct inventory *inventory)
{
    return inventory && setting_number(inventory->trainer, "gradient_accumulation_steps") > 1;
}

static void conclude(struct need *need, bool is_lower_bound, char *basis)
{
    need->is_lower_bound = is_lower_bound;
    need->basis = basis;
}

static void conclude_first_step(struct need *need, bool knows_state, const char *from)
{
    conclude(need, !knows_state,
             knows_state
                 ? xasprintf("Estimated from %s, with the gradients and state to come.", from)
                 : xasprintf("From %s, but the optimizer's state is unknown.", from));
}

/* A GAN's generator gets its first gradients a step after its discriminator. */
static bool waits_for_first_backward(const struct sample *draft, const struct failed_step *step)
{
    uint64_t trained = 0;
    ARRAY_FOREACH (block, &draft->blocks)
        trained += block->bucket == BUCKET_GRADIENT ? block_request(draft, block) : 0;
    const struct inventory *inventory = step->device->model.inventory;
    return inventory && inventory->optimizers.count > 1 &&
           step->before->step < inventory->optimizers.count &&
           trained < step->traits->trained_bytes / 10 * 9;
}

static bool from_step_before(struct sample *draft, struct need *need,
                             const struct failed_step *step)
{
    *draft = copy_of(step->before);
    if (draft->step < FIRST_STEADY_STEP)
        step_make_steady(draft, false);
    projection_settle(draft);
    if (!precedent_apply(draft, step->failed, step->traits)) {
        sample_deinit(draft);
        return false;
    }
    const char *unknown =
        model_only_generates(&step->device->model) ? "each token to come takes more"
        : waits_for_first_backward(draft, step)    ? "another model's backward pass is to come"
                                                   : NULL;
    conclude(need, unknown,
             unknown
                 ? xasprintf("From step %u, at the sizes that failed: %s.", draft->step, unknown)
                 : xasprintf("Estimated from step %u, at the sizes that failed.", draft->step));
    return true;
}

/* A step is counted from its first allocation, which may be the one that failed. Or the pass is not
 * the first of its step. */
static bool from_pass_before(struct sample *draft, struct need *need,
                             const struct failed_step *step)
{
    size_t first = start_of_pass(step->failed);
    if (first == step->failed->blocks.count)
        return false;
    *draft = copy_of(step->failed);
    if (step->failed->blocks.items[first].born)
        projection_truncate(draft, first);
    bool updated = has_phase(draft, PHASE_OPTIMIZER);
    uint64_t held[BUCKET_COUNT];
    projection_live(step->failed, step->failed->end, held);
    bool accumulates = !updated && held[BUCKET_GRADIENT];
    step_make_steady(draft, accumulates);
    projection_settle(draft);
    if (!draft->backward_end || !precedent_apply(draft, step->failed, step->traits)) {
        sample_deinit(draft);
        return false;
    }
    bool knows_state = !accumulates || step_add_update(draft, step->traits);
    step_make_steady(draft, false);
    conclude_first_step(need, knows_state, "the pass before, at the sizes that failed");
    return true;
}

/* What the formula has, and the pass so far lacks. */
static struct backward_extras add_from_formula(struct sample *draft,
                                               const struct estimate *estimate)
{
    const struct job *job = &estimate->job;
    uint64_t live[BUCKET_COUNT], layers = job->model.layers + job->model.decoder_layers;
    /* A block's end tells that it is the logits, and these had none. */
    ARRAY_FOREACH (block, &draft->blocks) {
        const struct shape *shape = block_shape(draft, block);
        if (block->bucket == BUCKET_ACTIVATION && block->born && shape->rank >= 2 &&
            shape->dims[shape->rank - 1] == job->model.vocabulary &&
            shape->elements ==
                job->model.vocabulary * job->batch * (job->target_sequence ?: job->sequence)) {
            block->verdict = VERDICT_MODEL_OUTPUT;
            block->bucket = BUCKET_OUTPUT;
        }
    }
    projection_live(draft, draft->end, live);
    struct backward_extras extras = {
        .loss = MAX(less_or_zero(estimate->largest[BUCKET_OUTPUT], live[BUCKET_OUTPUT]), 1),
        .recomputed = job->checkpointing ? estimate->refined_layer : 0};
    uint64_t saved = less_or_zero(estimate->largest[BUCKET_ACTIVATION], extras.recomputed);
    uint64_t casts = job->checkpointing ? 0 : estimate->largest[BUCKET_WEIGHT_CAST];
    for (uint64_t i = 0; i < layers; i++) {
        projection_add_bytes(draft, less_or_zero(casts, live[BUCKET_WEIGHT_CAST]) / layers, 0,
                             VERDICT_AUTOCAST_WEIGHT, PHASE_FORWARD);
        projection_add_bytes(draft, less_or_zero(saved, live[BUCKET_ACTIVATION]) / layers, 0,
                             VERDICT_SAVED, PHASE_FORWARD);
    }
    return extras;
}

static void from_first_forward(struct sample *draft, struct need *need,
                               const struct failed_step *step)
{
    const struct inventory *inventory = step->device->model.inventory;
    size_t first = start_of_pass(draft);
    struct rest_of_forward rest = forward_add_layers(draft, first, inventory);
    struct backward_extras extras = {.recomputed = rest.recomputed};
    enum coverage coverage = step->estimate ? COVERS_ALL
                                            : forward_add_unlike_layers(draft, first, rest.reached,
                                                                        inventory, step->traits);
    bool whole = coverage ? coverage == COVERS_ALL
                          : forward_add_head(draft, first, rest.reached, inventory, step->traits);
    if (step->estimate)
        extras = add_from_formula(draft, step->estimate);
    else if (whole)
        forward_add_loss(draft, first, rest.reached, inventory, step->traits);
    whole &= forward_ran_all_trained(draft, first, inventory);
    if (!inventory->optimizers.count) {
        conclude(need, true, xstrdup("That is the forward pass alone: no optimizer was found."));
        return;
    }
    step_add_backward(draft, first, step->traits, extras);
    bool knows_state = step_add_update(draft, step->traits);
    step_make_steady(draft, trainer_accumulates(inventory));
    if (!whole)
        conclude(need, true, xstrdup("What the layers that never ran would save is unknown."));
    else
        conclude_first_step(need, knows_state,
                            step->estimate ? "the formula" : "the layers that ran");
}

static void from_first_backward(struct sample *draft, struct need *need,
                                const struct failed_step *step)
{
    const struct inventory *inventory = step->device->model.inventory;
    bool in_backward = request_of(step)->phase == PHASE_BACKWARD;
    if (in_backward)
        step_add_backward(draft, start_of_pass(draft), step->traits, (struct backward_extras){0});
    bool knows_state = step_add_update(draft, step->traits);
    step_make_steady(draft, in_backward && trainer_accumulates(inventory));
    conclude_first_step(need, knows_state, "the step so far");
}

static void from_first_inference(struct sample *draft, struct need *need,
                                 const struct failed_step *step)
{
    const struct inventory *inventory = step->device->model.inventory;
    uint64_t live[BUCKET_COUNT];
    projection_live(draft, draft->end, live);
    uint64_t widest = forward_widest_layer(draft, start_of_pass(draft),
                                           block_module_index(inventory, request_of(step)),
                                           inventory, step->traits);
    if (widest > live[BUCKET_ACTIVATION])
        projection_add_bytes(draft, widest - live[BUCKET_ACTIVATION], 0, VERDICT_INFERENCE,
                             PHASE_INFERENCE);
    conclude(need, true, xstrdup("The layers that never ran may need more."));
}

static char *word_loading(uint64_t weights, enum dtype dtype)
{
    AUTO_FREE char *halved = dtype == DTYPE_FP32
                                 ? xasprintf(" In 16 bits they take %s.", SIZE(weights / 2))
                                 : xstrdup("");
    uint64_t trained = weights * (2 + (uint64_t)optimizer_state_count(OPTIMIZER_ADAM));
    return xasprintf(
        "That is with all the weights loaded, and before any step.%s Training them all "
        "with Adam takes %s and the activations.",
        halved, SIZE(trained));
}

static bool from_loading(struct sample *draft, struct need *need, const struct failed_step *step)
{
    const struct sample_block *request = request_of(step);
    uint64_t live[BUCKET_COUNT];
    projection_live(draft, draft->end, live);
    uint64_t weights = request->bucket == BUCKET_PARAMETER
                           ? process_weights_once_loaded(step->device, block_shape(draft, request))
                           : 0;
    if (weights <= live[BUCKET_PARAMETER])
        return false;
    projection_add_bytes(draft, weights - live[BUCKET_PARAMETER], 0, VERDICT_MODEL_MAKING,
                         PHASE_LOAD);
    conclude(need, true, word_loading(weights, block_shape(draft, request)->dtype));
    return true;
}

static void project(struct sample *draft, struct need *need, const struct failed_step *step)
{
    enum phase phase = request_of(step)->phase;
    bool listed = step->device->model.inventory;
    if ((step->before && from_step_before(draft, need, step)) ||
        ((phase == PHASE_FORWARD || phase == PHASE_BACKWARD) &&
         from_pass_before(draft, need, step)))
        return;
    *draft = copy_of(step->failed);
    if (phase == PHASE_FORWARD && listed)
        from_first_forward(draft, need, step);
    else if (phase == PHASE_INFERENCE && listed && request_of(step)->module)
        from_first_inference(draft, need, step);
    else if ((phase == PHASE_BACKWARD && listed) || (phase == PHASE_OPTIMIZER && !step->before))
        from_first_backward(draft, need, step);
    else if (phase != PHASE_LOAD || !from_loading(draft, need, step))
        conclude(need, true, xstrdup("The trace ends here, and what came next may need more."));
}

struct sample need_project(struct need *need, const struct failed_step *step)
{
    struct sample draft;
    project(&draft, need, step);
    projection_settle(&draft);
    draft.whole = !need->is_lower_bound;
    need->lacks_layers = need->is_lower_bound && request_of(step)->module &&
                         request_of(step)->phase != PHASE_LOAD && step->failed->step <= 1;
    need->bytes = projection_live(&draft, projection_peak(&draft), need->buckets);
    uint64_t reached[BUCKET_COUNT];
    if (projection_live(step->failed, step->failed->end, reached) > need->bytes)
        need->bytes = projection_live(step->failed, step->failed->end, need->buckets);
    return draft;
}
