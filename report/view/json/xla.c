/* The keys "pool", "compiled" and "peak_without_autotuning". */
#include "report/analysis/usage/xla.h"

#include "report/view/json/json.h"

static json_t *json_function(const struct compiled_row *row)
{
    const struct compiled_function *function = row->function;
    json_t *object = json_pack("{so so so sb}", "name", json_text(function->name), "temporaries",
                               json_count(function->temporaries), "calls",
                               json_count(function->calls), "trains", function->trains);
    json_add_location(object, &row->location);
    return object;
}

void json_xla(json_t *object, const struct device_report *device)
{
    const struct xla_usage *usage = device->xla;
    if (!usage)
        return;
    SET("pool", json_pack("{so so sb}", "bytes", json_count(usage->pool), "unused",
                          json_count(usage->unused), "off_chart", usage->dwarfs_tensors));
    SET("compiled", JSON_LIST(row, &usage->functions, json_function(row)));
    SET("peak_without_autotuning",
        json_known(usage->peak_without_tuning, usage->peak_without_tuning));
}
