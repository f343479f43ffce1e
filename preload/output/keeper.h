/* A thread that keeps a descriptor open, out of the program's reach. It is for file systems on
 * which opening the trace for each use would cost too much; base/aside.h has the rules for work. */
#pragma once

#include <stdbool.h>

#include "preload/base/aside.h"

/* False if there can be no thread. */
bool keeper_start(void);
/* One caller's work at a time. What it leaves open is there for the next. */
void keeper_run(aside_work *work, void *data);
