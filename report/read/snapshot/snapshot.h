/* The files that torch.cuda.memory._dump_snapshot() writes. docs/frameworks.md has the limits. */
#pragma once

#include "report/read/source.h"

extern const struct source_format snapshot_format;
