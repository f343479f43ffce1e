#include "tools/launcher/launcher.h"

#include "tools/launcher/run.h"

static const struct command *const commands[] = {
    &run_command, &fit_command, &estimate_command, &hollow_command, &doctor_command, NULL};
static const struct flag flags[] = {
    HELP_FLAG, {"version", NULL, "show the version", .read = flag_switch}, {0}};

const struct command launcher_command = {
    "vramtrace",
    "COMMAND [OPTION]...",
    "show what fills a training job's GPU memory",
    "Shows what fills a training job's GPU memory. A traced job writes trace.bin,\n"
    "and vramtrace-report reads it. Each command has a --help of its own.\n",
    {{"Options", flags, 0}},
    {{"Examples", .text = "  vramtrace run -- python train.py\n"
                          "  vramtrace-report trace.bin\n"
                          "  vramtrace fit --simulate a100-80gb -- python train.py --batch {}\n"
                          "  vramtrace estimate --model config.json --batch 8 --seq 1024\n"}},
    .wraps_command = true,
    .subcommands = commands,
};
