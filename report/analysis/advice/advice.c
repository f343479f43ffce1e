#include "report/analysis/advice/advice.h"

#include <inttypes.h>
#include <string.h>

#include "report/analysis/advice/changes.h"
#include "report/analysis/core/cures.h"
#include "report/analysis/formula/state.h"

#define DEFAULT_GPUS 8  /* one node */
#define LEAST_SAVING 50 /* one part in this many of the peak */

struct adviser {
    struct device_report *device;
    struct plan plan;
    struct advice_report *report;
};

/* Takes the plan's peak, and ownership of the two texts. */
static void offer(struct adviser *adviser, const char *kind, char *title, char *change,
                  const char *cost)
{
    uint64_t peak = plan_peak(&adviser->plan), now = adviser->report->peak;
    *ARRAY_PUSH(&adviser->report->remedies) = (struct remedy){kind,
                                                              peak,
                                                              peak < now - now / LEAST_SAVING,
                                                              own(adviser->device, title),
                                                              own(adviser->device, change),
                                                              cost};
}

static char *worded(const struct adviser *adviser, enum cure cure, const char *detail)
{
    return cure_words(cure, adviser->device->model.evidence, detail);
}

static void offer_mixed_precision(struct adviser *adviser)
{
    if (adviser->plan.traits->job.precision != PRECISION_FP32 ||
        adviser->device->model.evidence & SEEN_AUTOCAST)
        return;
    int major = adviser->device->info->compute_major;
    plan_mixed_precision(&adviser->plan);
    /* bfloat16 came with Ampere. */
    char *change = worded(adviser, major && major < 8 ? CURE_FP16 : CURE_BF16, NULL);
    offer(adviser, "mixed_precision", xstrdup("mixed precision"), change,
          "Usually faster. Products round to 16 bits, so results change slightly.");
}

static void offer_checkpointing(struct adviser *adviser)
{
    if (adviser->plan.traits->job.checkpointing)
        return;
    size_t units = plan_checkpointing(&adviser->plan);
    const char *layer = adviser->plan.layers->class_name;
    if (units < 2) {
        plan_peak(&adviser->plan);
        return;
    }
    char *change = worded(adviser, CURE_CHECKPOINTING, NULL);
    if (!change && layer)
        change = xasprintf("call each %s through torch.utils.checkpoint.checkpoint", layer);
    else if (!change)
        change = xasprintf("torch.utils.checkpoint on %zu equal parts of the forward pass", units);
    offer(adviser, "checkpointing", xstrdup("gradient checkpointing"), change,
          "A step takes roughly 20% longer, as the forward pass runs twice.");
}

static void offer_accumulation(struct adviser *adviser)
{
    const struct job *job = &adviser->plan.traits->job;
    if (job->batch < 2 || (job->accumulation && adviser->plan.passes.count > 1))
        return;
    uint64_t half = (job->batch + 1) / 2;
    plan_accumulation(&adviser->plan, (double)half / (double)job->batch);
    AUTO_FREE char *batch = xasprintf("%" PRIu64, half);
    offer(adviser, "accumulation", xstrdup("half the batch, accumulated"),
          worded(adviser, CURE_ACCUMULATION, batch),
          "Slower, and batch norm or a contrastive loss sees half the samples.");
}

static void offer_optimizer(struct adviser *adviser)
{
    const struct traits *traits = adviser->plan.traits;
    enum optimizer optimizer = traits->job.optimizer;
    if (!optimizer_state_count(optimizer) || optimizer == OPTIMIZER_ADAM8BIT ||
        !traits->state_bytes)
        return;
    if (optimizer == OPTIMIZER_MOMENTUM) {
        plan_optimizer(&adviser->plan, OPTIMIZER_SGD);
        offer(adviser, "lighter_optimizer", xstrdup("SGD without momentum"),
              xstrdup("torch.optim.SGD(..., momentum=0)"),
              "Converges more slowly, and needs its learning rate tuned again.");
        return;
    }
    plan_optimizer(&adviser->plan, OPTIMIZER_ADAFACTOR);
    offer(adviser, "lighter_optimizer", xstrdup("Adafactor as the optimizer"),
          worded(adviser, CURE_ADAFACTOR, NULL),
          "May converge more slowly, and needs its learning rate tuned again.");
}

static void offer_sharding(struct adviser *adviser)
{
    const struct device_report *device = adviser->device;
    const struct job *request = device->request->theory;
    if (device->model.evidence & (SEEN_FSDP | SEEN_DEEPSPEED) ||
        !adviser->plan.traits->parameter_bytes)
        return;
    uint64_t gpus = device->source->run.world_size > 1 ? (uint64_t)device->source->run.world_size
                                                       : DEFAULT_GPUS;
    if (request && request->gpus > 1)
        gpus = request->gpus;
    plan_sharding(&adviser->plan, gpus);

    offer(adviser, "sharding", xasprintf("sharding over %" PRIu64 " GPUs", gpus),
          worded(adviser, CURE_SHARDING, adviser->plan.layers->class_name ?: "layer"),
          "Each GPU runs this batch, and gathers the weights twice a step.");
}

COMPARATOR(by_peak, struct remedy, COMPARE(a->peak, b->peak) ?: strcmp(a->kind, b->kind))

static void finish(void *state, struct device_report *device)
{

    const struct theory_report *theory = device->theory;
    struct adviser adviser = {.device = device};
    plan_init(&adviser.plan, theory);
    if (device->info->framework->has_advice && theory->traits.trains && adviser.plan.passes.count) {
        ARRAY_FOREACH (block, &theory->sample.blocks)
            plan_keep(&adviser.plan, block, 1);
        device->advice = adviser.report = state;
        adviser.report->step = theory->sample.step;
        adviser.report->peak = plan_peak(&adviser.plan);
        adviser.report->partial = !theory->sample.whole;
        offer_mixed_precision(&adviser);
        offer_checkpointing(&adviser);
        offer_accumulation(&adviser);
        offer_optimizer(&adviser);
        offer_sharding(&adviser);
        ARRAY_SORT(&adviser.report->remedies, by_peak);
        own(device, adviser.report->remedies.items);
    }
    plan_deinit(&adviser.plan);
}

const struct analysis advice_analysis = {sizeof(struct advice_report), NULL, NULL, finish, NULL};
