/* `vramtrace estimate` as JSON. The report's own section is declared in json.h. */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/view/json/json.h"

json_t *json_estimate(const struct estimate *estimate);
