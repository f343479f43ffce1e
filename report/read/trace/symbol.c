/* Mangled C++ names, made readable. */
#include <ctype.h>
#include <inttypes.h>
#include <setjmp.h>
#include <string.h>

#include "report/read/trace/trace.h"

/* libiberty's own header also declares xrealloc() and the like, which clash with ours. */
int cplus_demangle_v3_callback(const char *symbol, int options,
                               void (*add)(const char *letters, size_t length, void *data),
                               void *data);
#define WITHOUT_PARAMETERS 0

/* Longer names lose their template arguments, which run to pages in PyTorch's dispatcher. */
#define LONGEST_WITH_ARGUMENTS 160
/* A name can refer to its own parts, and so double in length at every few letters. */
#define LONGEST_DEMANGLED 16384

struct demangling {
    jmp_buf give_up;
    size_t length;
    char text[LONGEST_DEMANGLED];
};

static void add_letters(const char *letters, size_t length, void *data)
{
    struct demangling *demangling = data;
    if (length >= sizeof demangling->text - demangling->length)
        longjmp(demangling->give_up, 1);
    memcpy(demangling->text + demangling->length, letters, length);
    demangling->length += length;
}

/* NULL for a name that is cut, malformed or too long. This form of the demangler allocates nothing,
 * so it can be left by a jump. */
static char *demangle(const char *symbol)
{
    struct demangling demangling = {.length = 0};
    if (setjmp(demangling.give_up))
        return NULL;
    return cplus_demangle_v3_callback(symbol, WITHOUT_PARAMETERS, add_letters, &demangling)
               ? xstrdup(demangling.text)
               : NULL;
}

static void drop_template_arguments(char *name)
{
    char *out = name;
    int depth = 0;
    for (const char *in = name; *in; in++) {
        depth -= *in == '>' && depth > 0;
        if (!depth)
            *out++ = *in;
        depth += *in == '<' && !(in - name >= 8 && !strncmp(in - 8, "operator", 8));
    }
    *out = '\0';
}

/* The qualified name up to its first template arguments, or NULL. */
static char *leading_names(const char *symbol)
{
    char *name = xcalloc(2, strlen(symbol) + 1);
    char *end = name;
    for (symbol += 2 + strspn(symbol + 2, "ZNKL"); isdigit((unsigned char)*symbol);) {
        char *letters = NULL;
        size_t length = strtoul(symbol, &letters, 10);
        length = strnlen(letters, length);
        if (end > name)
            end = stpcpy(end, "::");
        end = mempcpy(end, letters, length);
        symbol = letters + length + (letters[length] == 'L');
    }
    if (end > name)
        return name;
    free(name);
    return NULL;
}

char *readable_symbol(const char *symbol)
{
    if (strncmp(symbol, "_Z", 2) != 0)
        return xstrdup(symbol);
    char *name = demangle(symbol) ?: leading_names(symbol);
    if (name && strlen(name) > LONGEST_WITH_ARGUMENTS)
        drop_template_arguments(name);
    return name ?: xstrdup(symbol);
}

char *unnamed_symbol(uint64_t offset)
{
    return xasprintf("+0x%" PRIx64, offset);
}
