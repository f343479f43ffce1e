/* The places where a value that the simulated GPU does not know may have changed an allocation. */
#pragma once

#include "preload/format.h"

/* `file` is "" where no Python code was running. */
typedef void doubt_listener(const char *file, uint32_t line, enum trace_direction direction,
                            const char *what);

/* Like the functions of record.h. The same doubt is written once. */
doubt_listener record_doubt;

/* Doubts wait for the trace's file, as facts do. */
void doubts_start_writing(void);
void doubts_stop_writing(void);
