/* Sizes in bytes, as people type and read them. */
#pragma once

#include "preload/base/size.h"
#include "report/base/error.h"

static inline bool size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    return size_read(text, bytes, error->message, sizeof error->message);
}

static inline uint64_t less_or_zero(uint64_t bytes, uint64_t taken)
{
    return bytes > taken ? bytes - taken : 0;
}

static inline uint64_t distance(uint64_t left, uint64_t right)
{
    return left > right ? left - right : right - left;
}
