/* A shared GPU's timeline and failure as JSON. */
#pragma once

#include "report/analysis/runs/sharing.h"
#include "report/view/json/json.h"

void json_add_sharing(json_t *object, const struct sharing *sharing);
