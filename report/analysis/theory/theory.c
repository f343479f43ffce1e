#include "report/analysis/theory/theory.h"

#include <math.h>
#include <string.h>

#include "report/analysis/device/device_memory.h"
#include "report/analysis/formula/state.h"
#include "report/analysis/step/process_model.h"
#include "report/analysis/theory/description.h"
#include "report/analysis/theory/formula_job.h"
#include "report/analysis/usage/usage.h"
#include "report/base/size.h"

struct theory_walk {
    struct theory_report theory;
    struct need need;
    struct due due;
    uint64_t peak_event;
    bool may_have_died, may_use_formula;
    struct sample failed, before; /* the run's last two steps, in that case */
    struct job described;         /* the request's job, or else the process's own model */
};

static void state_bucket(struct theory_report *theory, enum bucket bucket, double bytes)
{
    theory->known[bucket] = true;
    theory->buckets[bucket] = estimate_bytes(bytes);
}

static void state_weights_buckets(struct theory_report *theory, const struct estimate *estimate)
{
    theory->parameters = estimate->parameters;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (bucket <= BUCKET_OPTIMIZER || bucket == BUCKET_WEIGHT_CAST)
            state_bucket(theory, bucket, (double)estimate->largest[bucket]);
}

static void state_full_sizes(struct theory_report *theory)
{
    const struct traits *traits = &theory->traits;
    double state = 0, cast = 0;
    ARRAY_FOREACH (group, &traits->trained)
        state += (double)group->count * optimizer_state_bytes(traits->job.optimizer,
                                                              extent_of(group->shape),
                                                              group->shape->dtype);
    ARRAY_FOREACH (group, &traits->weights)
        if (traits->autocast && group->shape->dtype == DTYPE_FP32)
            cast += (double)(group->count * group->shape->requested) / 2;
    theory->parameters = traits->parameters;
    state_bucket(theory, BUCKET_PARAMETER, (double)traits->parameter_bytes);
    state_bucket(theory, BUCKET_GRADIENT, (double)traits->trained_bytes);
    state_bucket(theory, BUCKET_WEIGHT_CAST, cast);
    if (traits->job.optimizer || !traits->trains)
        state_bucket(theory, BUCKET_OPTIMIZER, state);
}

/* Managed memory is outside the allocator, and so outside every figure of the peak. */
static char *paging_note(const struct device_report *device, const struct traits *traits)
{
    uint64_t managed = device->memory ? device->memory->kinds[MEMORY_MANAGED].peak : 0;
    if (!traits->is_paged || !managed)
        return xstrdup("");
    return xasprintf(" The optimizer is paged: %s of its state is in managed memory, outside the "
                     "allocator and these figures.",
                     SIZE(managed));
}

/* A script may do more than the formula's plain step: run two models, or a loss of its own. */
static bool formula_describes_step(struct theory_report *theory)
{
    struct theory_line *line = &theory->line;
    line_from_tensors(line);
    uint64_t tensors = line->total_at_peak;
    line_from_formula(line, &theory->estimate);
    uint64_t apart = 0;
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        apart = MAX(apart, distance(line->at_peak[bucket], line->due[bucket]));
    return totals_agree(tensors, line->total_at_peak) && totals_agree(tensors, tensors + apart);
}

static void derive_from_process(struct theory_report *theory, const struct device_report *device)
{
    const struct traits *traits = &theory->traits;
    bool comparable = theory->has_estimate && !theory->sample.projected;
    AUTO_FREE char *paging = paging_note(device, traits);
    if (!traits->count_hidden)
        state_full_sizes(theory);
    else if (theory->has_estimate)
        state_weights_buckets(theory, &theory->estimate);
    if (comparable && formula_describes_step(theory)) {
        AUTO_FREE char *job = describe_estimate(&theory->estimate);
        theory->caption =
            xasprintf("Theory, by the formula for the process's own config: %s.%s", job, paging);
        return;
    }
    if (!traits->has_shapes) {
        theory->line.source = THEORY_NONE;
        theory->caption = xasprintf("No theory: %s, so the parameter count is unknown. Give it "
                                    "with --model config.json.",
                                    traits->count_hidden);
        return;
    }
    line_from_tensors(&theory->line);
    AUTO_FREE char *job =
        traits->count_hidden ? xstrdup(traits->count_hidden) : describe_traits(traits);
    AUTO_FREE char *formula =
        comparable
            ? xasprintf(" It is not the plain step of the formula for %s, which peaks at %s.",
                        theory->estimate.job.model.family, SIZE(theory->estimate.total))
            : xstrdup("");
    theory->caption = xasprintf("Theory, from the shapes and dtypes of one step's tensors: %s.%s%s",
                                job, formula, paging);
}

/* A config for another model would give figures that look right and are not. */
static const char *mismatch(const struct theory_report *theory)
{
    const struct traits *traits = &theory->traits;
    const struct estimate *estimate = &theory->estimate;
    double count =
        (double)(estimate->parameters + (estimate->job.lora_rank ? estimate->trained : 0));
    if (traits->count_hidden || fabs((double)traits->parameters - count) <= count / 100)
        return "";
    return " The trace's weights differ from that count by over 1%: is it the same model?";
}

static void derive_from_request(struct theory_report *theory, bool knows_optimizer)
{
    const struct estimate *estimate = &theory->estimate;
    bool shaped = job_has_activations(&estimate->job);
    state_weights_buckets(theory, estimate);
    for (int bucket = 0; shaped && bucket < BUCKET_COUNT; bucket++)
        state_bucket(theory, bucket, (double)estimate->buckets[bucket]);
    if (theory->traits.has_shapes && !theory->sample.projected)
        line_from_formula(&theory->line, estimate);
    else if (theory->traits.has_shapes)
        line_from_tensors(&theory->line);
    AUTO_FREE char *text = describe_estimate(estimate);
    theory->caption = xasprintf(
        "Theory (%s formula): %s.%s%s%s", formula_names[estimate->job.formula], text,
        knows_optimizer ? "" : " The trace shows no optimizer, so that is assumed.",
        shaped ? ""
               : " The formula's activations need --model, and --batch and --seq where the trace "
                 "does not show them.",
        mismatch(theory));
}

static void derive(struct theory_report *theory, const struct device_report *device,
                   const struct job *described)
{
    struct job job = formula_job(described, device, &theory->traits);
    struct error error;
    bool requested = device->request->theory;
    theory->has_estimate =
        (requested || job_has_activations(&job)) && estimate_init(&theory->estimate, &job, &error);
    if (!requested)
        derive_from_process(theory, device);
    else if (theory->has_estimate)
        derive_from_request(theory, job.optimizer || job.inference);
    else
        theory->caption = xasprintf("No theory: %s.", error.message);
    bool uses_formula = requested ? theory->has_estimate : theory->line.source == THEORY_FORMULA;
    if (uses_formula && !theory->sample.projected)
        comparison_init(&theory->layer, &theory->sample, &theory->layers, &theory->estimate);
    line_explain(&theory->line, &device->usage->peak.mark);
}

static const struct model_config *config_of(const struct job *job)
{
    return job->has_model ? &job->model : NULL;
}

static void project_failure(struct theory_walk *walk, struct device_report *device)
{
    struct traits traits;
    traits_init(&traits, device, &walk->failed, config_of(&walk->described));
    struct job job = formula_job(&walk->described, device, &traits);
    struct estimate estimate;
    struct error ignored;
    bool described =
        job_has_activations(&job) && !job.inference && estimate_init(&estimate, &job, &ignored);
    bool has_before = walk->before.step && walk->before.whole && walk->before.stage == SAMPLE_AFTER;
    struct sample whole =
        need_project(&walk->need, &(struct failed_step){device, &walk->failed, &traits,
                                                        has_before ? &walk->before : NULL,
                                                        described ? &estimate : NULL});
    own(device, walk->need.basis);
    device->need = &walk->need;
    if (described)
        estimate_deinit(&estimate);
    traits_deinit(&traits);

    /* A step that really ran says more of training than a part of an evaluation, or than a step
     * that the job gave up on. */
    bool is_aside = device->model.backward_passes && !walk->failed.forward_start;
    struct sample *sample = &walk->theory.sample;
    if (sample->whole && ((!whole.whole && is_aside) || walk->failed.went_on)) {
        sample_deinit(&whole);
        return;
    }
    sample_deinit(sample);
    *sample = whole;
}

static bool start(void *state, struct device_report *device)
{
    struct theory_walk *walk = state;
    const struct model *model = &device->model;
    sample_init(&walk->theory.sample, device);
    walk->due.model = model;
    walk->peak_event = model->totals.allocated.event;
    walk->may_have_died = model->totals.failures && model->totals.end_event >= model->events;
    if (walk->may_have_died)
        sample_init_last_steps(&walk->before, &walk->failed, device);
    if (device->request->theory)
        walk->described = *device->request->theory;
    else
        walk->described.has_model = process_config(device, &walk->described.model);
    walk->may_use_formula = device->request->theory || walk->described.has_model;
    return true;
}

static void see_due(struct theory_walk *walk, const struct event *event, uint64_t index)
{
    struct theory_line *line = &walk->theory.line;
    const struct due *due = &walk->due;
    due_apply(&walk->due, event);
    if (index == walk->peak_event) {
        memcpy(line->due, due->buckets, sizeof line->due);
        memcpy(line->logical, due->logical, sizeof line->logical);
    }
    for (int bucket = 0; event->step == walk->theory.sample.step && bucket < BUCKET_COUNT; bucket++)
        line->most_due[bucket] = MAX(line->most_due[bucket], due->buckets[bucket]);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct theory_walk *walk = state;
    /* Past the peak, only a formula has use for what is due. */
    if (first_index <= walk->peak_event ||
        (walk->may_use_formula && events->step <= walk->theory.sample.step))
        for (size_t i = 0; i < count; i++) {
            ARRAY_EXPECT(&walk->due.blocks, slot_ahead(&events[i], events + count, EVENTS_AHEAD));
            see_due(walk, &events[i], first_index + i);
        }
    sample_read(&walk->theory.sample, events, count, first_index);
    if (walk->may_have_died) {
        sample_read(&walk->before, events, count, first_index);
        sample_read(&walk->failed, events, count, first_index);
    }
}

static void finish(void *state, struct device_report *device)
{
    struct theory_walk *walk = state;
    struct theory_report *theory = device->theory = &walk->theory;
    if (walk->failed.has_request)
        project_failure(walk, device);
    traits_init(&theory->traits, device, &theory->sample, config_of(&walk->described));
    theory->layers = layers_find(&theory->sample, false);
    derive(theory, device, &walk->described);
    sample_deinit(&walk->failed);
    sample_deinit(&walk->before);
    due_deinit(&walk->due);
}

static void release(struct device_report *device)
{
    struct theory_report *theory = device->theory;

    if (theory->has_estimate)
        estimate_deinit(&theory->estimate);
    comparison_deinit(&theory->layer);
    ARRAY_FREE(&theory->layers.calls);
    traits_deinit(&theory->traits);
    sample_deinit(&theory->sample);
    free(theory->line.difference);
    free(theory->caption);
}

const struct analysis theory_analysis = {sizeof(struct theory_walk), start, consume, finish,
                                         release};
