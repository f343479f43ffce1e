/* The tracer's hold on its file, which is no descriptor that the program could close. One mapped
 * page keeps the file and its lock, and each use opens it anew, out of the program's reach. Where
 * closing may mean uploading, or each event is a write, the keeper holds it open instead. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/format.h"

/* Returns 0 or an error number, as the functions below do. base/aside.h has its rules. */
typedef int handle_work(int descriptor, void *data);

/* Claims the file and writes its header. `path` becomes its name, and must last. */
int handle_open(char path[PATH_MAX], const struct trace_header *header);
/* Follows a file that was renamed. May be called in a signal handler. */
int handle_use(handle_work *work, void *data);
/* Sets the header's state alone, in a file that can no longer be opened. */
void handle_force_state(enum trace_state state);

/* For work: all of the bytes, or an error number. */
int write_all(int descriptor, const void *data, size_t size, uint64_t offset);
