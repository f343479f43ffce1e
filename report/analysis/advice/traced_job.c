#include "report/analysis/advice/traced_job.h"

#include "report/analysis/advice/described_job.h"
#include "report/analysis/advice/search.h"
#include "report/analysis/cache/cache.h"
#include "report/base/gpus.h"

#define SAME_NEED 12 /* to one part in this many */

static struct variant variant_with(struct traced_job *job, const struct changes *changes)
{
    bool is_mixed = changes->of[CHANGE_MIXED_PRECISION];
    if (is_mixed && !job->mixed.baseline) {
        job->mixed = variant_copy(&job->as_traced);
        variant_mixed_precision(&job->mixed);
    }
    struct variant variant = variant_copy(is_mixed ? &job->mixed : &job->as_traced);
    variant_change(&variant, changes);
    return variant;
}

static uint64_t peak_elsewhere(const struct traced_job *job, const struct variant *variant)
{
    double weights = 0, state = 0;
    ARRAY_FOREACH (piece, &variant->pieces) {
        if (!piece_is_live(piece, variant->update + 1))
            continue;
        weights += piece->bucket == BUCKET_PARAMETER ? piece->bytes : 0;
        state += piece->bucket == BUCKET_OPTIMIZER ? piece->bytes : 0;
    }
    const struct elsewhere *elsewhere = &job->elsewhere;
    return estimate_bytes(weights +
                          fmax((double)elsewhere->loading, state + (double)elsewhere->evaluating));
}

static struct demand weigh_variant(struct traced_job *job, const struct changes *changes,
                                   uint64_t gpu_bytes, bool keeps_margin)
{
    struct conditions conditions = {
        .settings = job->settings,
        .outside = job->outside,
        .has_nccl = job->subject.gpus > 1,
        .untidiness = job->untidiness,
        .is_rough = job->baseline.guesses_backward && !job->formula,
        .keeps_margin = keeps_margin,
    };
    if (job->formula)
        return described_job_weigh(job->formula, changes, conditions, gpu_bytes);
    struct variant variant = variant_with(job, changes);
    conditions.elsewhere = job->is_whole_run ? peak_elsewhere(job, &variant) : 0;
    struct demand demand = rehearse(&variant, changes, &conditions, gpu_bytes);
    variant_deinit(&variant);
    return demand;
}

/* A snapshot's replay knows nothing of what lay outside the allocator. */
static struct demand weigh_replay(const struct traced_job *job, const struct changes *changes,
                                  uint64_t gpu_bytes)
{
    const struct what_if *what_if = &job->device->cache->what_if;
    struct demand demand = {job->device->model.totals.allocated.bytes, gpu_bytes + 1};
    uint64_t unseen = job->outside - what_if->outside;
    if (gpu_bytes <= unseen)
        return demand;
    struct replay_outcome outcome =
        what_if_on_device(what_if, gpu_bytes - unseen, changes->of[CHANGE_EXPANDABLE_SEGMENTS]);
    if (!outcome.stopped && (outcome.last_failure_passes || !job->device->cache->fatal))
        demand.total = MIN(outcome.peak_reserved + job->outside, gpu_bytes);
    return demand;
}

bool traced_job_replays(const struct traced_job *job, const struct changes *changes)
{
    const struct window *window = &job->device->request->window;
    return job->is_whole_run && !changes_touch_script(changes) &&
           job->device->cache->what_if.requests && !window->by_step && !window->by_time;
}

static struct demand weigh(void *context, const struct changes *changes, uint64_t gpu_bytes)
{
    struct traced_job *job = context;
    bool replays = traced_job_replays(job, changes);
    if (replays && !job->device->cache->fatal)
        return weigh_replay(job, changes, gpu_bytes);
    struct demand demand = weigh_variant(job, changes, gpu_bytes, true);
    /* A run that died must get through both what it did and what it had left to do. */
    if (replays && demand.total <= gpu_bytes)
        demand.total = MAX(demand.total, weigh_replay(job, changes, gpu_bytes).total);
    return demand;
}

static struct demand weigh_step_alone(void *context, const struct changes *changes,
                                      uint64_t gpu_bytes)
{
    return weigh_variant(context, changes, gpu_bytes, false);
}

/* Sizes that vary from step to step leave gaps that one step, repeated, does not show. */
static double find_untidiness(struct traced_job *job)
{
    static const struct changes none;
    if (!traced_job_replays(job, &none) || job->device->cache->fatal)
        return 0;
    struct subject step = {.weigh = weigh_step_alone, .context = job};
    double of_run = (double)less_or_zero(search_memory_with(&job->subject, &none), job->outside);
    double of_step = (double)less_or_zero(search_memory_with(&step, &none), job->outside);
    return of_step > 0 ? fmax(0, of_run / of_step - 1) : 0;
}

void traced_job_take_whole_run(struct traced_job *job, struct elsewhere elsewhere)
{
    job->is_whole_run = true;
    job->elsewhere = elsewhere;
    /* In a run of one step, the state is made only as that ends. */
    ARRAY_FOREACH (piece, &job->as_traced.pieces)
        if (piece->bucket == BUCKET_OPTIMIZER && piece->phase == PHASE_OPTIMIZER &&
            job->baseline.sample->step < 2 && piece->dies > job->baseline.sample->last_allocation)
            *piece = piece_between(*piece, 0, INFINITY);
    variant_deinit(&job->mixed);
    job->mixed.baseline = NULL;
    job->untidiness = find_untidiness(job);
}

/* A backward pass that never ran has no order to its blocks, and the formula's has. But it must
 * come to the same need, or the script does more than the formula knows. */
static const struct estimate *formula_for(const struct device_report *device)
{
    const struct theory_report *theory = device->theory;
    const struct estimate *estimate = &theory->estimate;
    if (!theory->has_estimate || !job_has_activations(&estimate->job) ||
        estimate->job.formula != FORMULA_REFINED)
        return NULL;
    return distance(estimate->total, device->need->bytes) <= device->need->bytes / SAME_NEED
               ? estimate
               : NULL;
}

void traced_job_init(struct traced_job *job, const struct device_report *device)
{
    const struct what_if *what_if = &device->cache->what_if;
    *job = (struct traced_job){.subject = {.weigh = weigh, .context = job},
                               .device = device,
                               .settings = what_if->recorded.settings,
                               .outside = what_if->outside ?: CONTEXT_ALLOWANCE};
    baseline_init(&job->baseline, device);
    job->formula = job->baseline.guesses_backward ? formula_for(device) : NULL;
    job->as_traced = variant_of(&job->baseline);
    offers_find(job);
}

void traced_job_deinit(struct traced_job *job)
{
    variant_deinit(&job->as_traced);
    variant_deinit(&job->mixed);
    free(job->layer_words);
    baseline_deinit(&job->baseline);
}
