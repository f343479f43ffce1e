#include "report/cli/estimate.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "report/cli/job_flags.h"
#include "report/view/json/json.h"
#include "report/view/text/text.h"

struct request {
    struct job job;
    bool json, layer;
};

static bool parse(int argc, char **argv, struct request *request, struct error *error)
{
    char **operands = command_parse(&estimate_command, argc, argv, request, error);
    if (!operands)
        return false;
    if (*operands)
        return fail(error, "unexpected argument '%s'; a config goes after --model", *operands);
    if (request->layer &&
        (!job_has_activations(&request->job) || request->job.inference || request->job.new_tokens))
        return fail(error, "--layer needs --model, --batch and --seq, and applies to training");
    return true;
}

static bool run(int argc, char **argv, struct error *error)
{
    struct request request = {0};
    struct estimate estimate;
    if (!parse(argc, argv, &request, error))
        return false;

    if (!estimate_init(&estimate, &request.job, error))
        return false;
    struct screen screen = screen_on(stdout);
    if (request.json)
        json_print(stdout, json_estimate(&estimate));
    else
        text_estimate(&screen, &estimate);
    if (request.layer && !request.json)
        text_estimated_layer(&screen, &estimate);
    estimate_deinit(&estimate);
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           fail(error, "cannot write the estimate: %s", strerror(errno));
}

static int estimate_main(int argc, char **argv)
{
    struct error error;
    return run(argc, argv, &error) ? 0 : command_refuse(estimate_command.name, &error);
}

#define FIELD(name) .field = offsetof(struct request, name)

static const struct flag flags[] = {
    {"layer", NULL, "list the tensors that one layer saves for backward", flag_switch,
     FIELD(layer)},
    {"json", NULL, "print JSON, with sizes in bytes", flag_switch, FIELD(json)},
    HELP_FLAG,
    {0},
};

const struct command estimate_command = {
    "vramtrace estimate",
    "[--model PATH] [--params N] [OPTION]...",
    "work out a model's memory by formula, without running it",
    "Works out what a transformer needs on one GPU, without running it. It needs\n"
    "--model or --params; given both, --params overrides the count. The defaults are\n"
    "training in fp32 with Adam and fused attention, by the refined formula.\n",
    {{"Options", flags, 0}, {"Describing the job", job_flags, offsetof(struct request, job)}},
    {{"Examples",
      .text = "  vramtrace estimate --model config.json --batch 8 --seq 1024 --precision amp\n"
              "  vramtrace estimate --params 7B --precision bf16 --gpus 8 --shard fsdp\n"
              "  vramtrace estimate --model config.json --lora 16 --weight-bits 4\n"}},
    .main = estimate_main,
};
