/* Finds and parses a config.json, however it was saved. */
#pragma once

#include <jansson.h>

#include "report/base/error.h"

/* The file's top-level object, in which every number is a real, or NULL. The caller owns it. */
json_t *config_file_load(const char *path, struct error *error);
/* The same from text, which `path` names in messages. */
json_t *config_file_parse(const char *path, const char *text, size_t length, struct error *error);
