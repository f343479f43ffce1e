#include "report/analysis/advice/advice.h"
#include "report/view/json/json.h"

static json_t *json_remedy(const struct remedy *remedy)
{
    const struct change_kind *kind = &change_kinds[remedy->change];
    json_t *object = json_pack("{ss}", "kind", kind->name);
    if (kind->amount)
        SET(kind->amount, json_count(remedy->amount));
    if (remedy->withheld)
        SET("why", json_text(remedy->withheld));
    else
        SET("peak_allocated", json_count(remedy->peak));
    SET("title", json_text(remedy->title));
    SET("change", json_text(remedy->words));
    SET("cost", json_text(remedy->cost));
    return object;
}

static json_t *json_advised(const struct advice_report *advice, const struct remedy *remedy)
{
    json_t *object = json_remedy(remedy);
    json_object_update_new(object,
                           json_pack("{so si sb sb sb}", "step_peak", json_count(advice->peak),
                                     "step", (int)advice->step, "estimated", true, "partial",
                                     advice->partial, "helps", remedy->helps));
    return object;
}

json_t *json_plan(const struct plan *plan)
{
    bool known = !plan->why_not;
    json_t *object = json_pack("{sb}", "fits", plan->fits);
    SET("target", json_known(plan->target.bytes, plan->target.bytes));
    SET("gpu", json_optional(plan->target.gpu ? plan->target.gpu->name : NULL));
    SET("peak_before", json_known(plan->peak_before, known));
    SET("peak_allocated", json_known(plan->demand.allocated, known));
    SET("total", json_known(plan->demand.total, known));
    SET("estimated", json_boolean(!plan->is_exact));
    SET("partial", json_boolean(plan->is_partial));
    SET("changes", JSON_LIST(remedy, &plan->remedies, json_remedy(remedy)));
    SET("smallest_memory", json_known(plan->smallest_memory, plan->smallest_memory));
    SET("smallest_gpu", json_optional(plan->smallest_gpu ? plan->smallest_gpu->name : NULL));
    SET("caveat", json_optional(plan->caveat));
    SET("unavailable", json_optional(plan->why_not));
    return object;
}

void json_advice(json_t *object, const struct device_report *device)
{
    static const struct advice_report none;
    const struct advice_report *advice = device->advice ?: &none;
    SET("advice", JSON_LIST(remedy, &advice->remedies, json_advised(advice, remedy)));
    SET("advice_withheld", JSON_LIST(remedy, &advice->withheld, json_remedy(remedy)));
    SET("plan", device->plan ? json_plan(device->plan) : json_null());
}
