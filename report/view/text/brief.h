/* --brief: the answer alone, on one screen. */
#pragma once

#include "report/analysis/runs/fleet.h"
#include "report/view/text/screen.h"

void text_brief(struct screen *screen, const struct fleet *fleet);
