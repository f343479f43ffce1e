#include "tools/launcher/fit/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "report/base/size.h"
#include "tools/launcher/launcher.h"

#define LARGEST_VALUE UINT64_C(1000000000000)
#define NO_MARGIN_GIVEN UINT64_MAX

static bool check(const struct fit_options *options, struct error *error)
{
    static const char example[] = "as in: vramtrace fit -- python train.py --batch {}";
    if (options->most / options->multiple * options->multiple < options->least)
        return fail(error,
                    "no multiple of %" PRIu64 " lies from --min %" PRIu64 " to --max %" PRIu64,
                    options->multiple, options->least, options->most);
    if (!options->command[0])
        return fail(error, "no command to run, %s", example);
    for (char **word = options->command; *word; word++) {
        if (strstr(*word, PLACEHOLDER))
            return true;
    }
    return fail(error, "the command has no {} to stand for the value, %s", example);
}

/* The runs get a smaller GPU, so that the allocator's cache has to keep out of the margin too.
 * Whoever gives --memory has chosen the size that they are to get. */
static bool hold_back_margin(struct fit_options *options, struct error *error)
{
    struct run_options *run = &options->run;
    uint64_t total = run->gpu ? run->memory ?: run->gpu->memory_mib * MIB : 0;
    if (options->margin == NO_MARGIN_GIVEN)
        options->margin = total && !run->memory ? fit_usual_margin(total) : 0;
    if (!options->margin)
        return true;
    if (!run->gpu)
        return fail(error, "--margin needs --simulate GPU");
    if (options->margin > total / 2)
        return fail(error, "--margin must be at most half of the GPU's %s", SIZE(total));
    run->memory = total - options->margin;
    return true;
}

uint64_t fit_usual_margin(uint64_t total)
{
    return MAX(total / 100 * SIMULATION_SHORTFALL_PERCENT / MIB * MIB, SIMULATION_SHORTFALL_BYTES);
}

bool fit_options_parse(struct fit_options *options, int argc, char **argv, struct error *error)
{
    *options = (struct fit_options){
        .least = 1, .most = LARGEST_VALUE, .multiple = 1, .margin = NO_MARGIN_GIVEN};
    options->command = command_parse(&fit_command, argc, argv, options, error);
    return options->command && check(options, error) && hold_back_margin(options, error);
}

static FLAG_READER(read_margin)
{
    return size_parse(text, field, error);
}

#define FIELD(name) .field = offsetof(struct fit_options, name)

static const struct flag flags[] = {
    {"min", "N", "the least value to try (default: 1)", flag_count, FIELD(least),
     .most = LARGEST_VALUE},
    {"max", "N", "the greatest value to try", flag_count, FIELD(most), .most = LARGEST_VALUE},
    {"multiple", "N", "try only multiples of N", flag_count, FIELD(multiple),
     .most = LARGEST_VALUE},
    {"steps", "N", "let each run complete at least N steps", flag_count, FIELD(steps),
     .most = LARGEST_VALUE},
    {"full", NULL, "let each run go on to its end", flag_switch, FIELD(full)},
    {"margin", "SIZE", "keep this much of a simulated GPU unused (default: 6%)", read_margin,
     FIELD(margin)},
    {"output", "FILE", "keep the trace of the largest value that fits", flag_text, FIELD(output),
     .letter = 'o', .takes_path = true},
    {"json", NULL, "print the answer as JSON", flag_switch, FIELD(json)},
    HELP_FLAG,
    {0},
};

const struct command fit_command = {
    "vramtrace fit",
    "[OPTION]... -- COMMAND... {}",
    "find the largest batch size or sequence length that fits",
    "Finds the largest value of {} with which COMMAND fits in GPU memory.\n"
    "\n"
    "{} stands for a whole number, such as a batch size or a sequence length, and may\n"
    "be anywhere in COMMAND's words. COMMAND runs several times, and each run is\n"
    "killed once its training steps repeat.\n",
    {{"Options", flags, 0},
     {"Simulating a GPU (vramtrace run --help lists them)", simulation_flags,
      offsetof(struct fit_options, run)}},
    {{"Exit status", .text = "  0  a largest value was found, or --max fits\n"
                             "  1  not even the least value fits\n"
                             "  2  bad usage, or COMMAND's use of the GPU does not depend on {}\n"
                             "  3  COMMAND failed for a reason other than GPU memory\n"},
     {"Examples", .text =
                      "  vramtrace fit -- python train.py --batch {}\n"
                      "  vramtrace fit --simulate h200 --multiple 128 -- python train.py --seq={}\n"
                      "  vramtrace fit --simulate t4 --json -- env BATCH={} python train.py\n"}},
    .wraps_command = true,
    .main = fit_main,
};
