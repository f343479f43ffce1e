#include "report/analysis/advice/plan.h"

#include "report/analysis/advice/search.h"

static void list_remedies(struct plan *plan, const struct subject *subject,
                          const struct changes *changes)
{
    struct changes so_far = {0};
    for (int change = 0; change < CHANGE_COUNT; change++) {
        if (!changes->of[change])
            continue;
        so_far.of[change] = changes->of[change];
        struct remedy *remedy = ARRAY_PUSH(&plan->remedies);
        *remedy = remedy_of(subject, change, changes->of[change]);
        remedy->peak = subject->weigh(subject->context, &so_far, 0).allocated;
    }
}

void plan_init(struct plan *plan, const struct subject *subject, struct target target)
{
    *plan = (struct plan){.target = target};
    struct changes changes = {0};
    plan->peak_before = subject->weigh(subject->context, &changes, 0).allocated;
    plan->fits = search_changes(subject, target.bytes, &changes);
    if (!plan->fits) {
        uint64_t least = search_least_memory(subject);
        if (!least || !search_changes(subject, least, &changes)) {
            *plan = (struct plan){target, .why_not = "the job fits on no GPU of any size"};
            return;
        }
        /* A fuller GPU flushes its cache sooner, which now and then lets more fit. */
        plan->fits = least <= target.bytes;
        plan->smallest_memory = plan->fits ? 0 : least;
        plan->smallest_gpu = plan->fits ? NULL : gpu_profile_with(least);
        target.bytes = least;
    }
    plan->demand = subject->weigh(subject->context, &changes, target.bytes);
    list_remedies(plan, subject, &changes);
    if (plan->remedies.count)
        plan->demand.allocated = plan->remedies.items[plan->remedies.count - 1].peak;
    if (changes.of[CHANGE_SHARDING] && changes.of[CHANGE_FROZEN_4BIT])
        plan->caveat = "FSDP shards 4-bit weights only with a 16-bit bnb_4bit_quant_storage.";
    else if (changes.of[CHANGE_SHARDING] && !subject->is_sharded)
        plan->caveat = "Build the model on the CPU, and shard it before it moves to the GPU.";
}

void plan_deinit(struct plan *plan)
{
    ARRAY_FOREACH (remedy, &plan->remedies)
        remedy_deinit(remedy);
    ARRAY_FREE(&plan->remedies);
}
