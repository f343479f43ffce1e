/* What the page's charts draw. Only the page's own scripts read it, so it may change with them. */
#pragma once

#include "report/view/json/json.h"

/* `detail` is about how many rows, nodes or pieces each chart gets. */
json_t *html_charts(const struct device_report *device, size_t detail);
