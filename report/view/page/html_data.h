/* What the page's charts draw. Only the page's own scripts read it, so it may change with them. */
#pragma once

#include "report/analysis/runs/charts.h"
#include "report/view/json/json.h"

json_t *html_charts(const struct charts *charts);
