/* The job to give the formula: what the request states, and for the rest what the trace shows. */
#pragma once

#include "report/analysis/step/traits.h"

struct job formula_job(const struct job *request, const struct device_report *device,
                       const struct traits *traits);
