/* Which library took a piece of CUDA memory, as its stack tells. */
#pragma once

#include "report/read/catalog.h"

struct library {
    const char *name;
    /* A frame is the library's if its file's path contains one of these. */
    const char *paths[4];
    /* For a copy linked into another library. */
    const char *function_prefix;
    /* How to make it take less, or NULL where its memory is the program's own tensors. */
    const char *advice;
    /* For a library whose pool takes most of the device at once: the setting that stops it. */
    const char *preallocation_setting;
    bool keeps_freed_memory;
    bool is_server;       /* it fills the share of the GPU that it was given, by design */
    bool takes_tensors;   /* straight from CUDA, when its cache is off */
    uint64_t usual_bytes; /* what a healthy job may see it take, where that is much */
};

struct taker {
    const struct library *library; /* NULL for one that we don't know */
    const char *name;              /* then its file's name; lasts as long as the catalog */
    const char *module;            /* the file name of the code that called CUDA, or "" */
};

/* The innermost frame that does more than pass the call on decides. */
struct taker taker_of(const struct catalog *catalog, uint32_t stack);

struct taker taker_named(const char *name);
