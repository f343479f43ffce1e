/* `vramtrace estimate`: a job's memory from its description, without running it. */
#pragma once

#include "report/cli/command.h"

extern const struct command estimate_command;
