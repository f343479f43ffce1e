/* A write to a mapped file raises SIGBUS if someone cuts the file short, or if the file system
 * fails to keep its promise of space. That must end the tracing and not the program. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Installs the handler. Any other SIGBUS goes where it would have gone. */
void bus_error_catch(size_t chunk_size);
/* For a forked child, which gets the program's handler back. */
void bus_error_forget(void);

/* The chunk that a stream has mapped, or NULL. */
void bus_error_cover(unsigned stream, void *chunk);

/* To the end of the scope, the kernel has the program's action, for it to read or change. */
#define BUS_ERROR_UNCAUGHT()                                                                       \
    __attribute__((cleanup(bus_error_resume), unused)) struct bus_error_pause pause_ =             \
        bus_error_pause()

struct bus_error_pause {
    bool is_catcher, was_installed;
    uint64_t signals;
};

struct bus_error_pause bus_error_pause(void);
void bus_error_resume(const struct bus_error_pause *pause);
