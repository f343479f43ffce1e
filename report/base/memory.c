#include "report/base/memory.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LEAST_FOR_HUGE_PAGES ((size_t)4 << 20)

static void *checked(void *memory)
{
    if (!memory) {
        fprintf(stderr, "%s: out of host memory\n", program_invocation_short_name);
        exit(2);
    }
    return memory;
}

/* Large tables are read all over, and with small pages most reads would miss the TLB. */
static void *in_huge_pages(void *memory, size_t size)
{
    if (size >= LEAST_FOR_HUGE_PAGES) {
        size_t lead = (uintptr_t)memory % (size_t)getpagesize();
        madvise((char *)memory - lead, lead + size, MADV_HUGEPAGE);
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return in_huge_pages(checked(calloc(count ? count : 1, size)), count * size);
}

void *xrealloc(void *old, size_t count, size_t size)
{
    return in_huge_pages(checked(reallocarray(old, count ? count : 1, size)), count * size);
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xvasprintf(const char *format, va_list arguments)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}

FILE *xopen_memstream(char **text, size_t *size)
{
    return checked(open_memstream(text, size));
}

void *array_extend(void *items, size_t *count, size_t *capacity, size_t new_count, size_t item_size)
{
    if (new_count > *capacity) {
        *capacity = new_count + new_count / 2 + 8;
        items = xrealloc(items, *capacity, item_size);
    }
    memset((char *)items + *count * item_size, 0, (new_count - *count) * item_size);
    *count = new_count;
    return items;
}

void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}
