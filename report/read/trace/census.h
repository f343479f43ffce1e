/* The records of the definitions stream that make up censuses. */
#pragma once

#include "report/read/trace/trace.h"

static inline bool is_census_record(uint64_t type)
{
    return type >= TRACE_CENSUS && type <= TRACE_HELD;
}

/* Fails the cursor for a record that makes no sense. */
void census_read_record(struct source *source, uint64_t type, struct cursor *fields);
