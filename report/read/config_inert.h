/* The keys of a config.json that leave a model's memory as it is, whatever its family. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* True also of any key whose value turns nothing on: null, false, zero or empty. */
bool config_key_is_inert(const char *key, const json_t *value);
