/* `vramtrace fit`. */
#pragma once

#include "report/cli/command.h"

extern const struct command fit_command;

int fit_main(int argc, char **argv);
