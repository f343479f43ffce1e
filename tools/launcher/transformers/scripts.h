/* Runs the scripts of this folder, which are built into the program, in the user's own Python. */
#pragma once

#include <jansson.h>

#include "tools/launcher/trial.h"

/* Runs `script` to its end, offline, and gives it `request`. `python` may be NULL for the default.
 * Returns its answer, or NULL. The trial needs trial_deinit() in either case. */
json_t *script_ask(struct trial *trial, const char *python, const char *script,
                   const json_t *request, struct error *error);

/* A path as the scripts take it: JSON has no text for one that is not UTF-8. */
bool script_set_path(json_t *request, const char *key, const char *path, struct error *error);

static inline uint64_t answer_count(const json_t *answer, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(answer, key));
}

static inline const char *answer_text(const json_t *answer, const char *key)
{
    return json_string_value(json_object_get(answer, key)) ?: "";
}
