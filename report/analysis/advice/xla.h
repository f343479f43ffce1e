/* Advice for TensorFlow and JAX. A graph has no fixed order and XLA's block no parts, so only
 * changes that scale tensors are weighed, and only where the tensors can be seen. */
#pragma once

#include "report/analysis/advice/advice.h"

/* False where the run has no training step to advise on. */
bool xla_advise(struct advice_report *report, const struct device_report *device);
