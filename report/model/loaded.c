#include "report/model/loaded.h"

#include "report/base/size.h"

#define ADAM_MOMENTS 2

/* How many tensors of one size in bytes there are. */
struct demand {
    uint32_t gradients;
    uint32_t unclaimed; /* gradients whose parameter has not been found */
    uint32_t loaded, seen;
};

struct demands {
    struct intern_table sizes;
    ARRAY(struct demand) by_size;
};

static struct demand *demand_for(struct demands *demands, uint64_t bytes)
{
    return ARRAY_AT(&demands->by_size, intern(&demands->sizes, &bytes, sizeof bytes).id);
}

static struct demand *demand_of(struct demands *demands, const struct survey *survey,
                                const struct founder *founder)
{
    if (founder->decided ||
        !(origin_of(survey->origins, founder->stack)->evidence & SEEN_TORCH_LOAD))
        return NULL;
    return demand_for(demands, survey->catalog->shapes.items[founder->shape].requested);
}

/* Returns whether the model has any weights yet. */
static bool count_gradients(struct demands *demands, const struct survey *survey)
{
    bool has_weights = false;
    for (uint32_t i = 0; i < survey->form_count; i++) {
        const struct form *form = &survey->forms[i];
        has_weights |= form->parameters > 0;
        if (!form->gradients)
            continue;
        struct demand *demand = demand_for(demands, form->gradient_bytes);
        demand->gradients += form->gradients;
        demand->unclaimed += less_or_zero(form->gradients, form->parameters);
    }
    return has_weights;
}

/* How many of the loaded tensors of one size an optimizer took over as its state. */
static uint32_t adopted(const struct survey *survey, const struct demand *demand,
                        const struct founder *founder)
{
    if (!(survey->evidence & SEEN_OPTIMIZER) || survey->last_state > founder->allocation)
        return 0;
    if (survey->evidence & SEEN_ADAM)
        return ADAM_MOMENTS * demand->gradients;
    /* While the script holds the whole checkpoint, one copy is the weights. */
    uint32_t weights = survey->load_dropped ? 0 : demand->gradients;
    return demand->gradients && less_or_zero(demand->loaded, weights);
}

/* A checkpoint holds the model's weights first, and the optimizer's state after them. */
void loaded_decide(struct survey *survey)
{
    struct demands demands = {0};
    bool has_weights = count_gradients(&demands, survey);
    struct demand *demand = NULL;
    bool state_was_seen = false;
    ARRAY_FOREACH (founder, &survey->founders) {
        state_was_seen |= founder->decided && founder->verdict == VERDICT_RESUMED_STATE;
        if ((demand = demand_of(&demands, survey, founder)))
            demand->loaded++;
    }
    ARRAY_FOREACH (founder, &survey->founders) {
        if (!(demand = demand_of(&demands, survey, founder)))
            continue;
        bool is_state = demand->loaded - demand->seen++ <= adopted(survey, demand, founder);
        founder->decided = true;
        if (demand->seen <= demand->unclaimed)
            founder->verdict = VERDICT_HAS_GRADIENT;
        else if (is_state && !state_was_seen)
            founder->verdict = VERDICT_RESUMED_STATE;
        else if (!has_weights && !demand->gradients && survey->passes.count)
            founder->verdict = VERDICT_ONLY_WEIGHTS;
        else
            founder->verdict = VERDICT_LOADED_AND_KEPT;
    }
    for (uint32_t i = 0; i < survey->form_count; i++) {
        struct form *form = &survey->forms[i];
        if (form->gradients > form->parameters &&
            demand_for(&demands, form->gradient_bytes)->loaded) {
            form->parameters = form->gradients;
            form_add_parameter(form, form->gradient_width);
        }
    }
    intern_deinit(&demands.sizes);
    ARRAY_FREE(&demands.by_size);
}
