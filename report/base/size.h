/* Sizes in bytes, as people type and read them. */
#pragma once

#include "preload/base/size.h"
#include "report/base/error.h"

static inline bool size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    return size_read(text, bytes, error->message, sizeof error->message);
}
