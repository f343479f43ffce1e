/* Keeps passwords, tokens and keys on a command line out of traces and reports. The report links
 * this too. docs/tracer.md lists what counts as a secret. */
#pragma once

#include <stddef.h>

/* `command` is words as shell.h writes them. `masked` gets as much as fits, or nothing if memory
 * runs out. Masking twice changes nothing more. */
void secrets_mask(const char *command, char *masked, size_t size);
