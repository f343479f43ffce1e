#include "report/analysis/advice/advice.h"

#include <string.h>

#include "report/analysis/advice/traced_job.h"
#include "report/analysis/advice/xla.h"
#include "report/analysis/cache/cache.h"
#include "report/analysis/serving/serving.h"
#include "report/base/size.h"

#define TOO_LITTLE_SEEN "too little of a step was seen to tell what a whole one needs"

/* A fused optimizer, a sliced loss and the allocator's settings have findings of their own. */
static const enum change advised[] = {
    CHANGE_ACCUMULATION, CHANGE_CHECKPOINTING,     CHANGE_MIXED_PRECISION, CHANGE_FROZEN_16BIT,
    CHANGE_FROZEN_4BIT,  CHANGE_LIGHTER_OPTIMIZER, CHANGE_SHARDING,
};

struct adviser {
    struct advice_report report;
    struct plan plan;
    uint64_t beside_state; /* allocated, less weights and the optimizer's state */
    struct elsewhere elsewhere;
};

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    (void)first_index;
    struct adviser *adviser = state;
    struct elsewhere *most = &adviser->elsewhere;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->bucket == BUCKET_PARAMETER || event->bucket == BUCKET_OPTIMIZER)
            continue;
        adviser->beside_state += live_change(event);
        if (event->kind == EVENT_ALLOC && event->phase == PHASE_LOAD)
            most->loading = MAX(most->loading, adviser->beside_state);
        if (event->kind == EVENT_ALLOC && event->phase == PHASE_INFERENCE)
            most->evaluating = MAX(most->evaluating, adviser->beside_state);
    }
}

static uint64_t usual_amount(const struct traced_job *job, enum change change)
{
    const struct subject *subject = &job->subject;
    const struct job *request = job->device->request->theory;
    if (change == CHANGE_SHARDING && subject->gpus > 1 &&
        !(request && request->gpus > subject->gpus))
        return subject->is_sharded ? 2 * subject->gpus : subject->gpus;
    if (change == CHANGE_ACCUMULATION)
        return 2;
    if (job->withheld[change] && change != CHANGE_CHECKPOINTING)
        return change == CHANGE_SHARDING ? GPUS_OF_A_NODE : 1;
    return subject->most.of[change] ?: job->baseline.layers;
}

static uint64_t peak_with(const struct traced_job *job, enum change change)
{
    const struct subject *subject = &job->subject;
    struct changes changes = changes_with((struct changes){0}, change, usual_amount(job, change));
    changes = subject_complete(subject, changes);
    return subject->weigh(subject->context, &changes, 0).allocated;
}

static bool can_advise(const struct device_report *device)
{
    return device->info->framework->has_advice && device->theory->traits.trains &&
           device->theory->sample.forward_start;
}

static uint64_t peak_of(const struct sample *sample)
{
    AUTO_FREE uint64_t *change = xcalloc((size_t)sample->end + 1, sizeof *change);
    ARRAY_FOREACH (block, &sample->blocks) {
        change[MIN(block->born, sample->end)] += block->bytes;
        if (block->dies <= sample->end)
            change[block->dies] -= block->bytes;
    }
    uint64_t live = 0, peak = 0;
    for (uint32_t time = 0; time <= sample->end; time++) {
        live += change[time];
        peak = MAX(peak, live);
    }
    return peak;
}

COMPARATOR(by_peak, struct remedy, COMPARE(a->peak, b->peak) ?: COMPARE(a->change, b->change))

static void advise(struct advice_report *report, const struct traced_job *job)
{
    const struct subject *subject = &job->subject;
    const struct sample *sample = job->baseline.sample;
    report->step = sample->step;
    report->peak = peak_of(sample);
    report->partial = !sample->whole;
    /* The model's rounding is not quite the run's, so a saving must show against both. */
    uint64_t modelled = subject->weigh(subject->context, &(struct changes){0}, 0).allocated;
    uint64_t now = MIN(report->peak, modelled);
    for (size_t i = 0; i < COUNT_OF(advised); i++) {
        enum change change = advised[i];
        if (!subject->most.of[change] && !job->withheld[change])
            continue;
        struct remedy remedy = remedy_of(subject, change, usual_amount(job, change));
        remedy.withheld = job->withheld[change];
        if (remedy.withheld) {
            *ARRAY_PUSH(&report->withheld) = remedy;
            continue;
        }
        remedy.peak = peak_with(job, change);
        remedy.helps = remedy.peak < now - now / LEAST_SAVING;
        *ARRAY_PUSH(&report->remedies) = remedy;
    }
    ARRAY_SORT(&report->remedies, by_peak);
}

static bool leaks(const struct device_report *device)
{
    ARRAY_FOREACH (finding, &device->findings)
        if (!strcmp(finding->kind, "leak"))
            return true;
    return false;
}

/* The largest finding whose cure is none of a plan's changes, and is worth more than they are. */
static const struct finding *uncured_waste(const struct device_report *device)
{
    ARRAY_FOREACH (finding, &device->findings)
        if (finding->traits & KIND_HAS_OWN_CURE)
            return finding;
    return NULL;
}

static void defer_to_waste(struct plan *plan, struct device_report *device)
{
    const struct finding *waste = uncured_waste(device);
    if (!waste || plan->why_not || (plan->fits && !plan->remedies.count))
        return;
    uint64_t lacking = less_or_zero(plan->smallest_memory, plan->target.bytes);
    bool is_moot = waste == device->culprit && device->need_once_cured;
    if (is_moot || (!plan->fits && waste->bytes >= lacking)) {
        struct target target = plan->target;
        plan_deinit(plan);
        char *words = xasprintf("cure `%s` first, which saves %s, and trace it again", waste->kind,
                                SIZE(waste->bytes));
        *plan = (struct plan){target, .why_not = own(device, words)};
    } else {
        char *words =
            xasprintf("Curing `%s` saves %s, and may spare these changes.%s%s", waste->kind,
                      SIZE(waste->bytes), plan->caveat ? " " : "", plan->caveat ?: "");
        plan->caveat = own(device, words);
    }
}

static bool runs_a_model(const struct sample *sample)
{
    ARRAY_FOREACH (block, &sample->blocks)
        if (block->phase == PHASE_FORWARD || block->phase == PHASE_INFERENCE)
            return true;
    return false;
}

static const char *why_no_plan(const struct device_report *device, struct target target)
{
    const struct sample *sample = &device->theory->sample;
    if (!device->info->framework->has_advice)
        return "plans are made for PyTorch's caching allocator";
    if (!target.bytes)
        return "the GPU's size is unknown";
    if (device->serving && device->serving->budget && !device->model.backward_passes)
        return "a server fits its KV cache to the GPU that it is given";
    if (device->cache->fatal && device->cache->fatal->is_waking)
        return "it failed on waking, and not in a step";
    if (device->cache->fatal && leaks(device))
        return "memory grows with each step, so no change would hold until the leak is cured";
    bool shows_enough = sample->whole ? sample->blocks.count || !device->cache->fatal
                                      : sample->projected && runs_a_model(sample);
    if (!shows_enough)
        return TOO_LITTLE_SEEN;
    return NULL;
}

static void make_plan(struct adviser *adviser, struct traced_job *job, struct target target)
{
    const struct device_report *device = job->device;
    struct elsewhere elsewhere = adviser->elsewhere;
    /* Then the step holds that work itself, and it follows the batch. */
    if (!job->baseline.traits->trains || job->baseline.sample->inference_recurs)
        elsewhere.evaluating = 0;
    traced_job_take_whole_run(job, elsewhere);
    struct plan *plan = &adviser->plan;
    plan_init(plan, &job->subject, target);

    struct changes changes = {0};
    ARRAY_FOREACH (remedy, &plan->remedies)
        changes.of[remedy->change] = remedy->amount;
    const struct failure *fatal = device->cache->fatal;
    plan->is_exact = !fatal && !plan->why_not && traced_job_replays(job, &changes) &&
                     !device->cache->what_if.why_estimated;
    plan->is_partial = !plan->why_not && !job->baseline.sample->whole;
    if (fatal && plan->fits && !plan->remedies.count &&
        (plan->is_partial || target.bytes <= fatal->device))
        *plan = (struct plan){
            target, .why_not = plan->is_partial ? TOO_LITTLE_SEEN
                                                : "the step's tensors do not explain the failure"};
    else if (plan->is_partial)
        plan->caveat = "The part of the step that never ran is unknown, and may call for more.";
    else if (leaks(device))
        plan->caveat = "Memory grows with each step, so this holds only until the leak fills it.";
}

/* A plan puts off accumulation, which is what most people would try first. */
static const struct remedy *find_smaller_batch(const struct device_report *device)
{
    const struct plan *plan = device->plan;
    if (!plan->fits || !device->cache->fatal || device->cache->what_if.best)
        return NULL;
    ARRAY_FOREACH (remedy, &plan->remedies)
        if (remedy->change == CHANGE_ACCUMULATION)
            return NULL;
    ARRAY_FOREACH (remedy, &device->advice->remedies)
        if (remedy->change == CHANGE_ACCUMULATION && remedy->peak <= device->cache->fatal->room)
            return remedy;
    return NULL;
}

static void finish(void *state, struct device_report *device)
{
    struct adviser *adviser = state;
    const struct failure *fatal = device->cache->fatal;
    struct target target = device->request->target;
    bool plans = target.bytes || fatal;
    if (!target.bytes && fatal)
        target.bytes = device->info->total_bytes;
    if (plans) {
        adviser->plan = (struct plan){target, .why_not = why_no_plan(device, target)};
        device->plan = &adviser->plan;
        plans = !adviser->plan.why_not;
    }
    if (device->info->framework->names_work && xla_advise(&adviser->report, device))
        device->advice = &adviser->report;
    if (!plans && !can_advise(device))
        return;
    struct traced_job job;
    traced_job_init(&job, device);
    if (can_advise(device))
        advise(device->advice = &adviser->report, &job);
    if (plans) {
        make_plan(adviser, &job, target);
        defer_to_waste(&adviser->plan, device);
        adviser->report.smaller_batch = device->advice ? find_smaller_batch(device) : NULL;
    }
    traced_job_deinit(&job);
}

static void release(struct device_report *device)
{
    if (device->plan)
        plan_deinit(device->plan);
    if (!device->advice)
        return;
    ARRAY_FOREACH (remedy, &device->advice->remedies)
        remedy_deinit(remedy);
    ARRAY_FOREACH (remedy, &device->advice->withheld)
        remedy_deinit(remedy);
    ARRAY_FREE(&device->advice->remedies);
    ARRAY_FREE(&device->advice->withheld);
}

const struct analysis advice_analysis = {sizeof(struct adviser), NULL, consume, finish, release};
