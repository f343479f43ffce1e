/* Finds what a loaded module does not export, by name, in its file's full symbol table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct hidden_symbol {
    const char *name;
    void *address; /* left alone where there is none; else within one of the module's segments */
    size_t size;
    bool is_read_only; /* since the loader relocated it, and so are the pages that it lies on */
};

/* `module` is any address in it. */
void hidden_symbols_find(const void *module, struct hidden_symbol *symbols, size_t count);
