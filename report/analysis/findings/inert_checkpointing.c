/* A module whose switch for gradient checkpointing is on, and which keeps its activations anyway.
 */
#include <string.h>

#include "report/analysis/advice/traced_job.h"
#include "report/analysis/core/cures.h"
#include "report/analysis/findings/saving.h"

/* The innermost modules that have the switch on: one further out only passes it down. */
struct switches {
    const struct inventory *inventory;
    uint32_t *owner; /* by module: the one of them that it lies in, or NOT_LISTED */
    bool *acts;      /* by module: it ran under a checkpoint at some time, or ran one */
};

static bool find_switches(struct switches *switches)
{
    const struct listed_module *modules = switches->inventory->modules.items;
    uint32_t count = (uint32_t)switches->inventory->modules.count, next_on = count;
    for (uint32_t i = count; i-- > 0;) {
        switches->owner[i] = NOT_LISTED;
        if (!modules[i].has_checkpointing)
            continue;
        for (uint32_t inner = i; next_on >= modules[i].end && inner < modules[i].end; inner++)
            switches->owner[inner] = i;
        next_on = i;
    }
    return next_on < count;
}

static uint32_t owner_of(const struct switches *switches, uint32_t number)
{
    const struct listed_module *module = inventory_module(switches->inventory, number);
    return module ? switches->owner[module - switches->inventory->modules.items] : NOT_LISTED;
}

/* A checkpoint of the user's own making shows as a module that backward calls. */
static void note_checkpoints(void *state, const struct context *context, const struct event *events,
                             size_t count)
{
    struct switches *switches = state;
    for (const struct event *event = events; event < events + count; event++) {
        if (event->kind != EVENT_ALLOC)
            continue;
        uint64_t evidence = context_evidence(context, event->stack);
        bool is_checkpointed = evidence & (SEEN_CHECKPOINT | SEEN_RECOMPUTE) ||
                               (event->flags & EVENT_IN_BACKWARD && evidence & SEEN_MODULE_CALL);
        uint32_t owner = is_checkpointed ? owner_of(switches, event->module) : NOT_LISTED;
        if (owner != NOT_LISTED)
            switches->acts[owner] = true;
    }
}

/* Where some of a model of transformers is checkpointed, the call that sets its switches was made.
 * A layer whose own switch is off was then left out on purpose. */
static void excuse_partial_use(struct switches *switches)
{
    const struct inventory *inventory = switches->inventory;
    const struct listed_module *modules = inventory->modules.items;
    for (uint32_t root = 0; root < inventory->modules.count; root = modules[root].end) {
        bool some_acts = false;
        for (uint32_t i = root; i < modules[root].end; i++)
            some_acts |= switches->acts[i];
        for (uint32_t i = root; some_acts && i < modules[root].end; i++)
            switches->acts[i] |=
                modules[i].is_training && has_word(modules[i].ancestry, "PreTrainedModel");
    }
}

/* Compiled code hides its checkpoints, and a wrapper is one. */
static const struct listed_module *inert_owner(const struct switches *switches,
                                               const struct sample *step,
                                               const struct sample_block *block)
{
    uint32_t owner = owner_of(switches, block->module);
    if (owner == NOT_LISTED || switches->acts[owner] || block->bucket != BUCKET_ACTIVATION ||
        block->phase != PHASE_FORWARD || block_origin(step, block)->evidence & SEEN_COMPILED)
        return NULL;
    const struct listed_module *module = &switches->inventory->modules.items[owner];
    return module->settings ? module : NULL;
}

/* Leaves a place only to the units that a switch should have checkpointed. Returns a block of one
 * of them, or NULL. */
static const struct sample_block *choose_units(const struct switches *switches,
                                               struct baseline *baseline)
{
    const struct sample_block *blocks = baseline->sample->blocks.items, *example = NULL;
    ARRAY_FOREACH (unit, &baseline->units) {
        size_t i = unit->first;
        while (i <= unit->last && !inert_owner(switches, baseline->sample, &blocks[i]))
            i++;
        if (i > unit->last)
            unit->place = UINT32_MAX;
        else
            example = example ?: &blocks[i];
    }
    return example;
}

static uint64_t saving_of(const struct subject *subject, uint64_t layers)
{
    struct changes none = {0}, all = changes_with(none, CHANGE_CHECKPOINTING, layers);
    return less_or_zero(subject->weigh(subject->context, &none, 0).allocated,
                        subject->weigh(subject->context, &all, 0).allocated);
}

/* Where the rest of the step is unknown: what the layers so far hold, but for the result of each,
 * and for the one layer that backward would run again. */
static uint64_t saving_so_far(const struct switches *switches, const struct sample *step,
                              const struct sample_block **example)
{
    uint64_t all = 0, most = 0;
    struct layers layers = layers_find(step, false);
    ARRAY_FOREACH (call, &layers.calls) {
        uint64_t held = 0, result = 0;
        for (size_t i = call->first; i <= call->last; i++) {
            const struct sample_block *block = &step->blocks.items[i];
            if (!inert_owner(switches, step, block))
                continue;
            *example = *example ?: block;
            held += result;
            result = block->bytes;
        }
        all += held;
        most = MAX(most, held);
    }
    ARRAY_FREE(&layers.calls);
    return all - most;
}

static const char *name_of_switch(const struct listed_module *module)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (module->settings, key, value)
        if (json_is_true(value) && strcmp(key, "sparse") != 0)
            return key;
    return "";
}

static char *how_to_switch_on(const struct context *context, const struct listed_module *module)
{
    if (has_word(module->ancestry, "PreTrainedModel"))
        return cure_words(CURE_CHECKPOINTING, context->device->model.evidence, NULL);
    return xstrdup("torch.utils.checkpoint.checkpoint(layer, ..., use_reentrant=False) for each "
                   "layer in forward()");
}

static void word(struct finding *finding, const struct context *context,
                 const struct listed_module *module)
{
    const struct inventory *inventory = context->device->model.inventory;
    const struct listed_module *root =
        inventory_root(inventory, (uint32_t)(module - inventory->modules.items));
    AUTO_FREE char *path = inventory_path(inventory, module);
    finding->summary = xasprintf(
        "`%s` is set on %s, but nothing in it was checkpointed%s.%s", name_of_switch(module), path,
        module->is_training ? "" : ": it is in eval mode", saving_caveat(context));
    if (module->is_training) {
        AUTO_FREE char *call = how_to_switch_on(context, module);
        finding->advice = xasprintf("The attribute alone does not do it here. Use `%s`.", call);
    } else {
        finding->advice = xasprintf(
            "Call `%s.train()`, even if its weights are frozen. That also switches on dropout and "
            "batch norm's updates: put those modules back in `eval()` if they must stay off.",
            root->name);
    }
}

static void judge(struct switches *switches, const struct context *context)
{
    context_revisit(context, note_checkpoints, switches);
    excuse_partial_use(switches);
    struct traced_job job;
    traced_job_init(&job, context->device);
    const struct sample_block *example = choose_units(switches, &job.baseline);
    uint64_t saving = example && !job.withheld[CHANGE_CHECKPOINTING]
                          ? saving_of(&job.subject, job.subject.most.of[CHANGE_CHECKPOINTING]
                                                        ?: job.baseline.layers)
                          : 0;
    if (!saving && !job.baseline.sample->whole)
        saving = saving_so_far(switches, job.baseline.sample, &example);
    if (example && is_worth_a_change(context, saving)) {
        struct finding *finding = finding_add_at_call(context, saving, example->stack);
        finding->estimated = true;
        word(finding, context, inert_owner(switches, job.baseline.sample, example));
    }
    traced_job_deinit(&job);
}

DETECTOR(inert_checkpointing)
{
    const struct device_report *device = context->device;
    const struct inventory *inventory = device->model.inventory;
    if (!inventory || !device->theory->traits.trains || !device->theory->sample.forward_start)
        return;
    AUTO_FREE uint32_t *owner = xcalloc(inventory->modules.count + 1, sizeof *owner);
    AUTO_FREE bool *acts = xcalloc(inventory->modules.count + 1, sizeof *acts);
    struct switches switches = {inventory, owner, acts};
    if (find_switches(&switches))
        judge(&switches, context);
}
