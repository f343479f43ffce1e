/* The program's locale may write a decimal comma, or have another capital for `i`. */
#pragma once

#include <locale.h>

static inline void locale_restore(const locale_t *before)
{
    uselocale(*before);
}

/* To the end of the scope, this thread reads and writes text as C does. glibc keeps that locale
 * ready, so there is nothing to free. */
#define PLAIN_LOCALE()                                                                             \
    __attribute__((cleanup(locale_restore), unused)) locale_t locale_before_ =                     \
        uselocale(newlocale(LC_ALL_MASK, "C", NULL))
