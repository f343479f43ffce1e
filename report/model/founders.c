#include "report/model/founders.h"

#include "report/model/batches.h"
#include "report/model/leaves.h"
#include "report/model/loaded.h"
#include "report/model/running_weights.h"
#include "report/model/steps.h"

/* Fewer tensors than this may be one more layer like the last, and not a second model. */
#define SMALLEST_MODEL 4

struct group {
    struct founder *first, *end;
    size_t tensors;
    uint64_t size;
    bool is_trained; /* autograd was seen to train some of it */
    bool runs;       /* and some of it, to run in the steps */
};

static uint64_t evidence_of(const struct survey *survey, const struct founder *founder)
{
    return origin_of(survey->origins, founder->stack)->evidence;
}

static const struct shape *shape_of(const struct survey *survey, const struct founder *founder)
{
    return &survey->catalog->shapes.items[founder->shape];
}

static enum fate fate_of(const struct survey *survey, const struct founder *founder)
{
    return *survey_note(survey, founder->allocation) & NOTE_FATE;
}

static unsigned roles_of(const struct survey *survey, const struct founder *founder)
{
    return *survey_roles(survey, founder->allocation);
}

static void decide(struct survey *survey, struct founder *founder, enum verdict verdict)
{
    if (founder->decided)
        return;
    founder->decided = true;
    founder->verdict = verdict;
    if (verdict_bucket(verdict) != BUCKET_PARAMETER)
        return;
    struct form *form = survey_form(survey, founder->shape);
    form->parameters++;
    form_add_parameter(form, dtype_size(shape_of(survey, founder)->dtype));
}

static bool is_model_tensor(const struct survey *survey, const struct founder *founder)
{
    uint64_t evidence = evidence_of(survey, founder);
    if (evidence & (SEEN_COMMUNICATION | SEEN_WORKSPACE | SEEN_GRADIENT_STORE))
        return false;
    return roles_of(survey, founder) & BLOCK_WEIGHT ||
           ((evidence & (SEEN_MODEL_MAKING | SEEN_DEEPCOPY) ||
             survey->stacks[founder->stack].replaces_weights) &&
            !(evidence & SEEN_OPTIMIZER));
}

/* The run of model tensors, from `first` on, that one statement made. */
static struct group next_group(const struct survey *survey, struct founder *first)
{
    struct founder *end = survey->founders.items + survey->founders.count;
    struct group group = {.first = first, .end = first};
    uint32_t entry = origin_of(survey->origins, first->stack)->entry;
    uint32_t statement = stack_caller(survey->catalog, entry);
    for (; group.end < end && is_model_tensor(survey, group.end); group.end++) {
        entry = origin_of(survey->origins, group.end->stack)->entry;
        if (stack_caller(survey->catalog, entry) != statement)
            break;
        group.tensors++;
        group.is_trained |= roles_of(survey, group.end) & BLOCK_LEAF;
        group.runs |= is_running_weight(survey, group.end->address, group.end->shape);
        group.size +=
            shape_of(survey, group.end)->elements ?: shape_of(survey, group.end)->requested;
    }
    return group;
}

/* Where no inventory tells which: whether steps call a second model, such as a teacher. */
static bool second_model_runs(const struct survey *survey)
{
    struct intern_table classes = {0};
    bool runs = false;
    for (uint32_t stack = 1; stack < survey->catalog->stacks.count && !runs; stack++) {
        const struct origin *origin = origin_of(survey->origins, stack);
        if (origin->entry != stack || !(origin->evidence & SEEN_MODULE_CALL) ||
            origin->evidence & SEEN_LOSS ||
            !runs_ahead_of_steps(survey, survey->stacks[stack].made))
            continue;
        runs = !survey->stacks[stack].trains ||
               !intern(&classes, (const void *)&origin->module_class, sizeof(char *)).is_new;
    }
    intern_deinit(&classes);
    return runs;
}

static enum verdict judge_group(const struct survey *survey, const struct group *group,
                                bool has_twin, bool second_runs)
{
    bool all_known = true;
    bool any_trained = false;
    for (const struct founder *founder = group->first; founder < group->end; founder++) {
        const struct form *form = survey_form(survey, founder->shape);
        if (!survey->trains_modules && form->gradients > form->parameters)
            return VERDICT_MODEL_MAKING;
        all_known &= form->parameters > 0;
        any_trained |= form->gradients > 0;
    }
    uint64_t evidence = evidence_of(survey, group->first);
    bool copied = (evidence & (SEEN_DEEPCOPY | SEEN_MODULE_INIT)) == SEEN_DEEPCOPY ||
                  evidence & SEEN_AVERAGING;
    /* A deep copy may have more tensors than its original: an RNN's flat weights come apart. */
    if (!(copied && any_trained) && !(all_known && has_twin && group->tensors >= SMALLEST_MODEL))
        return VERDICT_MODEL_MAKING;
    /* An average starts from the model in memory. */
    bool is_loaded = !copied && evidence & SEEN_MODEL_LOAD;
    return any_trained && !group->runs && !second_runs && !is_loaded ? VERDICT_IDLE_COPY
                                                                     : VERDICT_WORKING_COPY;
}

/* Models that were seen to train come first, so that a copy is known wherever it was made. */
static void decide_models(struct survey *survey)
{
    struct intern_table seen = {0};
    bool second_runs = !idle_weights_show(survey) && second_model_runs(survey);
    struct founder *end = survey->founders.items + survey->founders.count;
    for (int trained = 1; trained >= 0; trained--) {
        for (struct founder *next = survey->founders.items; next < end;) {
            struct group group = next_group(survey, next);
            next = group.tensors ? group.end : next + 1;
            if (!group.tensors || group.is_trained != trained)
                continue;
            uint64_t key[] = {group.tensors, group.size};
            bool has_twin = !intern(&seen, key, sizeof key).is_new;
            enum verdict verdict =
                trained ? VERDICT_MODEL_MAKING : judge_group(survey, &group, has_twin, second_runs);
            for (struct founder *founder = group.first; founder < group.end; founder++)
                decide(survey, founder, verdict);
        }
    }
    intern_deinit(&seen);
}

static void decide_observed(struct survey *survey)
{
    ARRAY_FOREACH (founder, &survey->founders) {
        unsigned roles = roles_of(survey, founder);
        if (is_trained_leaf(survey, founder->allocation, founder->stack, founder->shape))
            decide(survey, founder, VERDICT_HAS_GRADIENT);
        else if (held_verdict(roles, evidence_of(survey, founder)))
            decide(survey, founder, held_verdict(roles, evidence_of(survey, founder)));
    }
}

static bool is_unexplained(const struct survey *survey, const struct founder *founder)
{
    return !founder->decided && fate_of(survey, founder) != FATE_SAVED &&
           !(evidence_of(survey, founder) &
             (SEEN_OPTIMIZER | SEEN_COMMUNICATION | SEEN_WORKSPACE | SEEN_GRADIENT_STORE |
              SEEN_BATCH_LOADING | SEEN_LOSS | SEEN_AUTOCAST));
}

static bool is_earlier_gradient(const struct survey *survey, const struct founder *founder)
{
    return founder->restored && survey_form(survey, founder->shape)->gradients &&
           fate_of(survey, founder) <= FATE_OUTLIVED;
}

/* Where no leaf was seen, gradients that no module's weights account for belong to bare tensors. */
static void decide_bare_parameters(struct survey *survey)
{
    ARRAY_FOREACH (founder, &survey->founders) {
        const struct form *form = survey_form(survey, founder->shape);
        if (is_unexplained(survey, founder) && may_be_floating(shape_of(survey, founder)) &&
            form->gradients > form->parameters && !is_earlier_gradient(survey, founder))
            decide(survey, founder, VERDICT_HAS_GRADIENT);
    }
}

static uint64_t trained_elements(const struct survey *survey)
{
    uint64_t elements = 0;
    ARRAY_FOREACH (founder, &survey->founders)
        if (founder->decided && verdict_bucket(founder->verdict) == BUCKET_PARAMETER &&
            survey_form(survey, founder->shape)->gradients)
            elements += shape_of(survey, founder)->elements;
    return elements;
}

/* State is made from the weights, one for each; a batch in a weight's shape is not. */
static bool is_parameter_twin(const struct survey *survey, const struct founder *founder)
{
    const struct form *form = survey_form(survey, founder->shape);
    const struct shape *shape = shape_of(survey, founder);
    uint64_t evidence = evidence_of(survey, founder);
    if (!form->parameters || !may_be_floating(shape) || evidence & SEEN_OP_RANDOM ||
        roles_of(survey, founder) & (BLOCK_SAVED | BLOCK_PACKED | BLOCK_LEAF))
        return false;
    if (evidence & SEEN_AVERAGING || survey->rounds.count == 1)
        return evidence & SEEN_AVERAGING;
    bool one_for_each = survey->stacks[founder->stack].most_live >= survey->gradient_count;
    if (evidence & SEEN_OP_COPY)
        return dtype_size(shape->dtype) > form->parameter_width &&
               (one_for_each || !survey->shapes[founder->shape].batch_like);
    return one_for_each || founder->restored || !survey->shapes[founder->shape].batch_like;
}

COMPARATOR(by_allocation, struct founder, COMPARE(a->allocation, b->allocation))

/* Sorting moves the founders, and stacks name them by position. */
static void sort_founders(struct survey *survey)
{
    AUTO_FREE struct founder *before = xcalloc(survey->founders.count, sizeof *before);
    for (size_t i = 0; i < survey->founders.count; i++)
        before[i] = survey->founders.items[i];
    ARRAY_SORT_BY(&survey->founders, allocation);
    for (size_t stack = 0; stack < survey->catalog->stacks.count; stack++) {
        uint32_t *replaces = &survey->stacks[stack].replaces;
        if (!*replaces)
            continue;
        const struct founder *moved = bsearch(&before[*replaces - 1], survey->founders.items,
                                              survey->founders.count, sizeof *moved, by_allocation);
        *replaces = (uint32_t)(moved - survey->founders.items) + 1;
    }
}

void founders_decide(struct survey *survey)
{
    sort_founders(survey);
    batches_find(survey);
    decide_observed(survey);
    decide_models(survey);
    loaded_decide(survey);
    if (!(survey->roles & BLOCK_LEAF))
        decide_bare_parameters(survey);
    uint64_t flat = trained_elements(survey);
    ARRAY_FOREACH (founder, &survey->founders) {
        if (!is_unexplained(survey, founder))
            continue;
        if (is_earlier_gradient(survey, founder))
            decide(survey, founder, VERDICT_EARLIER_GRADIENT);
        else if (is_parameter_twin(survey, founder) ||
                 (flat && shape_of(survey, founder)->rank == 1 &&
                  shape_of(survey, founder)->elements == flat))
            decide(survey, founder, VERDICT_PARAMETER_TWIN);
    }
}
