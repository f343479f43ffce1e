/* The traced process's own model, as its census listed it. */
#pragma once

#include "report/analysis/core/analysis.h"
#include "report/read/config.h"

/* The config of the model that is trained, or else of the largest. False where it has none, where
 * the formula lacks its family, or where it does not account for the model's weights. */
bool process_config(const struct device_report *device, struct model_config *config);

/* What this GPU's weights would take once the model to which `request` belongs is all there. */
uint64_t process_weights_once_loaded(const struct device_report *device,
                                     const struct shape *request);
