/* `vramtrace estimate` as text. The report's own section is declared in text.h. */
#pragma once

#include "report/analysis/formula/estimate.h"
#include "report/view/text/screen.h"

void text_estimate(struct screen *screen, const struct estimate *estimate);
/* The tensors that one layer saves, under the textbook's terms. */
void text_estimated_layer(struct screen *screen, const struct estimate *estimate);
