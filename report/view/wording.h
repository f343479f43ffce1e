/* Short phrases that several views share. Each macro gives a string that lasts to the end of the
 * full expression, for printf's arguments. */
#pragma once

#include "report/analysis/core/location.h"
#include "report/analysis/usage/holders.h"

struct phrase {
    char text[256];
};

/* "train.py:88", a native function's name, or "(no stack)". */
struct phrase phrase_line(const struct code_line *line);
/* "step 3, backward", or "load" before the first step. */
struct phrase phrase_when(uint32_t step, enum phase phase);
/* "at the failure", "at exit" or "in step 3, backward". */
struct phrase phrase_sighting(const struct sighting *sighting);
/* "1,234,567" */
struct phrase phrase_count(uint64_t count);

/* The interpreter's folder would push the script and its flags off the line. */
const char *command_without_folder(const char *command);

#define LINE(line) (phrase_line(line).text)
#define WHEN(mark) (phrase_when((mark)->step, (mark)->phase).text)
#define COUNT(count) (phrase_count(count).text)
#define PLURAL(count) ((count) == 1 ? "" : "s")
