/* `vramtrace` and its commands. */
#pragma once

#include "report/cli/command.h"

extern const struct command launcher_command, fit_command, estimate_command, hollow_command,
    doctor_command;

int fit_main(int argc, char **argv);
