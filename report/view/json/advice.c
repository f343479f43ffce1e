#include "report/analysis/advice/advice.h"
#include "report/view/json/json.h"

void json_advice(json_t *object, const struct device_report *device)
{
    const struct advice_report *advice = device->advice;
    json_t *remedies = json_array();
    for (size_t i = 0; advice && i < advice->remedies.count; i++) {
        const struct remedy *remedy = &advice->remedies.items[i];
        json_array_append_new(remedies,
                              json_pack("{ss so so si sb sb sb so so ss}", "kind", remedy->kind,
                                        "peak_allocated", json_count(remedy->peak), "step_peak",
                                        json_count(advice->peak), "step", (int)advice->step,
                                        "estimated", true, "partial", advice->partial, "helps",
                                        remedy->helps, "title", json_text(remedy->title), "change",
                                        json_text(remedy->change), "cost", remedy->cost));
    }
    SET("advice", remedies);
}
