#include "tools/launcher/run.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "report/base/memory.h"
#include "report/base/size.h"
#include "tools/sim/environment.h"

#define MAX_WORLD_SIZE 65536

/* What a shell gives. */
enum {

    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

static void print_gpus(FILE *out)
{
    for (size_t i = 0; i < gpu_profile_count; i++) {
        const struct gpu_profile *gpu = &gpu_profiles[i];
        fprintf(out, "  %-10s %-24s %10s  compute capability %d.%d\n", gpu->name, gpu->device_name,
                SIZE(gpu->memory_mib * MIB), gpu->major, gpu->minor);
    }
}

void run_announce(const struct run_options *options)
{
    if (!options->gpu)
        return;
    uint64_t memory = options->memory ?: options->gpu->memory_mib * MIB;
    fprintf(stderr,
            "vramtrace: simulating %d x %s with %s, of which a context takes %s. "
            "Computed values are meaningless.\n",
            (int)options->gpu_count ?: 1, options->gpu->name, SIZE(memory),
            SIZE(sim_context_size(memory)));
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (!*visible || *visible == '-' ||
                    strtol(visible, NULL, 10) >= ((int)options->gpu_count ?: 1)))
        fprintf(stderr, "vramtrace: CUDA_VISIBLE_DEVICES='%s' hides every simulated GPU.\n",
                visible);
}

const char *gpu_choice(size_t index)
{
    return index < gpu_profile_count ? gpu_profiles[index].name : NULL;
}

FLAG_READER(read_gpu)
{
    AUTO_FREE char *names = flag_choices(flag, ", ");
    return (*(const struct gpu_profile **)field = gpu_profile_find(text)) ||
           fail(error, "unknown GPU '%.100s'. The GPUs are: %s", text, names);
}

static FLAG_READER(read_memory)
{
    const uint64_t *bytes = field;
    if (!size_parse(text, field, error))
        return false;
    return (*bytes >= 2 * MIB && *bytes <= 4096 * GIB) ||
           fail(error, "must be from 2MiB to 4096GiB, not '%s'%s", text,
                *bytes < 2 * MIB ? " (a plain number counts bytes)" : "");
}

static FLAG_READER(read_routing)
{
    return (*(bool *)field = strcmp(text, "worst") == 0) || strcmp(text, "even") == 0 ||
           fail(error, "must be even or worst, not '%.100s'", text);
}

static int run_main(int argc, char **argv)
{
    struct run_options options = {0};
    struct error error;
    char **command = command_parse(&run_command, argc, argv, &options, &error);
    if (command && !*command)
        fail(&error, "no command to run, as in: vramtrace run -- python train.py");
    if (!command || !*command || !run_set_environment(&options, &error))
        return command_refuse("vramtrace", &error);
    run_announce(&options);
    execvp(*command, command);
    int cause = errno;
    fprintf(stderr, "vramtrace: cannot run %s: %s\n", *command, strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

#define FIELD(name) .field = offsetof(struct run_options, name)

const struct flag simulation_flags[] = {
    {"simulate", "GPU", "use a simulated GPU: it allocates, but runs no kernel", read_gpu,
     FIELD(gpu), .choice = gpu_choice},
    {"memory", "SIZE", "each simulated GPU's total memory, context included", read_memory,
     FIELD(memory)},
    {"gpus", "N", "how many GPUs to simulate (default: 1)", flag_count, FIELD(gpu_count),
     .most = SIM_MAX_GPUS},
    {"world-size", "N", "run COMMAND alone, as rank 0 of N simulated ranks", flag_count,
     FIELD(world_size), .most = MAX_WORLD_SIZE},
    {"routing", "HOW", "tokens go to experts: even (default), or worst", read_routing,
     FIELD(routes_unevenly)},
    {0},
};

static const struct flag flags[] = {
    {"output", "FILE", "write the trace to FILE (default: trace.bin)", flag_text, FIELD(output),
     .letter = 'o', .takes_path = true},
    {"no-trace", NULL, "leave the tracer out", flag_switch, FIELD(no_trace)},
    HELP_FLAG,
    {0},
};

const struct command run_command = {
    "vramtrace run",
    "[OPTION]... -- COMMAND...",
    "trace a command, on the real GPU or on a simulated one",
    "Runs COMMAND, and the processes that it starts, under the tracer.\n"
    "Exits with COMMAND's status.\n",
    {{"Options", flags, 0}, {"Simulating a GPU", simulation_flags, 0}},
    {{"Examples",
      .text = "  vramtrace run -- python train.py\n"
              "  vramtrace run --simulate a100-80gb --memory 24GiB -- python train.py\n"
              "  vramtrace run --simulate h100-80gb --world-size 64 -- python fsdp.py\n"
              "  vramtrace run --simulate l4 --gpus 2 -- torchrun --nproc-per-node 2 ddp.py\n"},
     {"GPUs", .print = print_gpus}},
    .wraps_command = true,
    .main = run_main,
};
