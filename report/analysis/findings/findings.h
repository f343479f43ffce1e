/* Runs the detectors of kinds.def, after the analyses whose results they judge. */
#pragma once

#include "report/analysis/core/analysis.h"

extern const struct analysis findings_analysis;
