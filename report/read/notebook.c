#include "report/read/notebook.h"

#include <dirent.h>
#include <fnmatch.h>
#include <jansson.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "report/base/size.h"

#define LARGEST_NOTEBOOK (64 * MIB)
#define IPYTHON_PREFIX "<ipython-input-"
#define IPYKERNEL_SEED 0xc70f6907U
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool is_cell_file(const char *file)
{
    return !fnmatch("*/ipykernel_[0-9]*/[0-9]*.py", file, 0) ||
           !fnmatch("*" IPYTHON_PREFIX "*>", file, 0) ||
           !fnmatch("*/ipython-input-*.py", file, 0); /* Colab's */
}

bool is_top_of_cell(const struct frame *frame)
{
    return frame->is_python && frame->function[0] == '<' && is_cell_file(frame->file);
}

const char *running_cell(const struct catalog *catalog, uint32_t stack)
{
    const char *file = NULL;
    for (; stack; stack = stack_caller(catalog, stack))
        if (is_top_of_cell(stack_frame(catalog, stack)))
            file = stack_frame(catalog, stack)->file;
    return file;
}

uint32_t cell_file_execution(const char *file)
{
    const char *prefix = strstr(file, IPYTHON_PREFIX);
    return prefix ? (uint32_t)strtoul(prefix + strlen(IPYTHON_PREFIX), NULL, 10) : 0;
}

/* Austin Appleby's MurmurHash2. */
static uint32_t cell_hash(const char *text, size_t length)
{
    const uint32_t multiplier = 0x5bd1e995;
    uint32_t hash = IPYKERNEL_SEED ^ (uint32_t)length;
    for (size_t at = 0; at < length; at += 4) {
        uint32_t word = 0;
        memcpy(&word, text + at, length - at < 4 ? length - at : 4);
        if (length - at < 4) {
            hash = (hash ^ word) * multiplier;
        } else {
            word *= multiplier;
            hash = hash * multiplier ^ (word ^ word >> 24) * multiplier;
        }
    }
    hash = (hash ^ hash >> 13) * multiplier;
    return hash ^ hash >> 15;
}

/* A cell's source is one string, or a list of its lines. */
static void add_cell(saved_cells *cells, const json_t *cell)
{
    const json_t *source = json_object_get(cell, "source");
    char *text = NULL;
    size_t length = 0;
    FILE *joined = xopen_memstream(&text, &length);
    fputs(json_string_value(source) ?: "", joined);
    for (size_t i = 0; i < json_array_size(source); i++)
        fputs(json_string_value(json_array_get(source, i)) ?: "", joined);
    fclose(joined);
    *ARRAY_PUSH(cells) = (struct saved_cell){
        cell_hash(text, length),
        (uint32_t)json_integer_value(json_object_get(cell, "execution_count")), text};
}

static void add_notebook(saved_cells *cells, const char *path)
{
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > LARGEST_NOTEBOOK)
        return;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char start[sizeof BYTE_ORDER_MARK] = "";
    if (!fgets(start, sizeof start, file) || strcmp(start, BYTE_ORDER_MARK) != 0)
        fseek(file, 0, SEEK_SET);
    json_t *notebook = json_loadf(file, JSON_ALLOW_NUL, NULL);
    fclose(file);
    const json_t *list = json_object_get(notebook, "cells");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *cell = json_array_get(list, i);
        if (!strcmp(json_string_value(json_object_get(cell, "cell_type")) ?: "", "code"))
            add_cell(cells, cell);
    }
    json_decref(notebook);
}

static void add_folder(saved_cells *cells, const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(listing));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->d_name);
        if (!fnmatch("*.ipynb", entry->d_name, 0))
            add_notebook(cells, path);
    }
    closedir(listing);
}

saved_cells saved_cells_find(const struct source *source)
{
    saved_cells cells = {0};
    AUTO_FREE char *trace = xstrdup(source->run.path);
    AUTO_FREE char *beside = realpath(dirname(trace), NULL);
    add_folder(&cells, source->run.directory);
    if (beside && strcmp(beside, source->run.directory) != 0)
        add_folder(&cells, beside);
    return cells;
}

void saved_cells_free(saved_cells *cells)
{
    ARRAY_FOREACH (cell, cells)
        free(cell->text);
    ARRAY_FREE(cells);
}

const struct saved_cell *saved_cell_of(const saved_cells *cells, const char *file)
{
    const char *digits = file + strlen(file);
    if (digits - file < 3 || strcmp(digits -= 3, ".py") != 0)
        return NULL;
    while (digits > file && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    unsigned long hash = strtoul(digits, NULL, 10);
    ARRAY_FOREACH (cell, cells)
        if (cell->hash == hash)
            return cell;
    return NULL;
}

char *saved_cell_line(const struct saved_cell *cell, uint32_t line)
{
    /* IPython drops the empty lines at the top before it counts. */
    const char *text = cell->text;
    while (text[strspn(text, " \t\r")] == '\n')
        text = strchr(text, '\n') + 1;
    for (; line > 1 && *text; text++)
        line -= *text == '\n';
    text += strspn(text, " \t");
    return xasprintf("%.*s", (int)strcspn(text, "\r\n"), text);
}
