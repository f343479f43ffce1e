/* `vramtrace doctor`. */
#pragma once

#include "report/cli/command.h"

extern const struct command doctor_command;
