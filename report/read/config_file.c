#include "report/read/config_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "report/base/memory.h"
#include "report/base/size.h"

/* Configs with a label for each of 20,000 classes stay under 2 MiB. */
#define MAX_FILE_BYTES (16 * MIB)

/* Drops a byte order mark and narrows UTF-16. Whatever lies outside ASCII becomes `?`: no key or
 * value that matters does, so the encoding of the rest need not be known. */
static size_t reduce_to_ascii(unsigned char *text, size_t length)
{
    size_t from = 0, width = 1, low = 0, kept = 0;
    if (length >= 3 && !memcmp(text, "\xef\xbb\xbf", 3))
        from = 3;
    else if (length >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2)))
        from = width = 2, low = text[0] == 0xfe;
    else if (length >= 2 && !text[0] != !text[1])
        width = 2, low = !text[0];
    for (; from + width <= length; from += width) {
        bool wide = width == 2 && text[from + 1 - low];
        text[kept++] = wide || text[from + low] > 127 ? '?' : text[from + low];
    }
    return kept;
}

static size_t non_finite_length(const char *text, size_t length)
{
    static const char *const words[] = {"-Infinity", "Infinity", "NaN"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) <= length && !memcmp(text, words[i], strlen(words[i])))
            return strlen(words[i]);
    return 0;
}

/* Python's json module writes NaN and Infinity, which JSON lacks. In the copy they are strings, so
 * they pass under a key that is not needed and are refused by name under one that is. */
static size_t quote_non_finite(const char *text, size_t length, char *copy)
{
    char *end = copy;
    bool in_string = false, escaped = false;
    for (size_t at = 0; at < length;) {
        size_t word = in_string ? 0 : non_finite_length(text + at, length - at);
        if (word) {
            end += sprintf(end, "\"%.*s\"", (int)word, text + at);
            at += word;
            continue;
        }
        in_string ^= text[at] == '"' && !escaped;
        escaped = text[at] == '\\' && !escaped;
        *end++ = text[at++];
    }
    return (size_t)(end - copy);
}

static json_t *parse(const char *path, char *saved, size_t length, struct error *error)
{
    length = reduce_to_ascii((unsigned char *)saved, length);
    AUTO_FREE char *text = xcalloc(length + 1, 2);
    length = quote_non_finite(saved, length, text);
    if (length == 0) {
        fail(error, "%s is empty", path);
        return NULL;
    }
    json_error_t problem;
    json_t *root = json_loadb(text, length, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &problem);
    if (json_is_object(root))
        return root;
    if (root)
        fail(error, "%s is not a model's config.json: it holds a list, not an object", path);
    else
        fail(error, "%s is not valid JSON: line %d, column %d: %s", path, problem.line,
             problem.column, problem.text);
    json_decref(root);
    return NULL;
}

json_t *config_file_parse(const char *path, const char *text, size_t length, struct error *error)
{
    AUTO_FREE char *copy = xcalloc(length + 1, 1);
    return parse(path, memcpy(copy, text, length), length, error);
}

json_t *config_file_load(const char *path, struct error *error)
{
    struct stat status;
    bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    AUTO_FREE char *name = xasprintf("%s%s", path, folder ? "/config.json" : "");
    FILE *file = fopen(name, "rb");
    if (!file) {
        fail(error, "cannot open %s: %s; a model is given as a config.json on disk, or its folder",
             name, strerror(errno));
        return NULL;
    }
    AUTO_FREE char *text = xcalloc(MAX_FILE_BYTES + 1, 1);
    size_t length = fread(text, 1, MAX_FILE_BYTES + 1, file);
    int read_error = ferror(file) ? errno : 0;
    fclose(file);
    if (read_error)
        fail(error, "cannot read %s: %s", name, strerror(read_error));
    else if (length > MAX_FILE_BYTES)
        fail(error, "%s is larger than %s, so it is no config.json", name, SIZE(MAX_FILE_BYTES));
    else
        return parse(name, text, length, error);
    return NULL;
}
