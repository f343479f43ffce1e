/* `vramtrace` and its commands. */
#pragma once

#include "report/cli/command.h"

extern const struct command launcher_command;
