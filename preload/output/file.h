/* The trace file, as numbered chunks. Whatever fails here turns tracing off. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "preload/format.h"

/* Makes the file that the environment asks for, and writes its header. */
bool file_open(void);
/* Sets the header's state while chunks may still be written, as a failure does by itself and for
 * good. Keeps errno, and may be called in a signal handler. */
void file_mark(enum trace_state state, int exit_status);
/* No chunk may be written to from here on. Returns the file's length. */
uint64_t file_close(enum trace_state state, int exit_status);
/* For a forked child: the file is the parent's. */
void file_forget(void);

const char *file_path(void);
uint32_t file_chunk_size(void);
/* How many chunks VRAMTRACE_MAX_SIZE allows. */
uint32_t file_chunk_limit(void);

/* Reserves disk space for the chunk after the last. One thread at a time. */
bool file_extend(uint32_t chunk);
/* NULL where the file system cannot map, which is no failure. */
uint8_t *file_map(uint32_t chunk);
bool file_write(uint32_t chunk, size_t offset, const void *data, size_t size);
