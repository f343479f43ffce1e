#include "report/cli/estimate.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "report/cli/estimate_options.h"
#include "report/view/json/theory.h"
#include "report/view/text/theory.h"

enum {
    OPTION_HELP = 'h',
    OPTION_JSON = 256,
    OPTION_LAYER
};

struct request {
    struct job job;
    bool help, json, layer;
};

static void print_help(void)
{
    printf("Usage: vramtrace estimate [--model PATH] [--params N] [OPTION]...\n"
           "\n"
           "Works out what a transformer needs on one GPU, without running it. It needs\n"
           "--model or --params; given both, --params overrides the count. The defaults are\n"
           "training in fp32 with Adam and fused attention, by the refined formula.\n"
           "\n"
           "Options:\n"
           "%s"
           "  --layer               list the tensors that one layer saves for backward\n"
           "  --json                print JSON, with sizes in bytes\n"
           "  -h, --help            show this help\n"
           "\n"
           "Examples:\n"
           "  vramtrace estimate --model config.json --batch 8 --seq 1024 --precision amp\n"
           "  vramtrace estimate --params 7B --precision bf16 --gpus 8 --shard fsdp\n"
           "  vramtrace estimate --model config.json --lora 16 --weight-bits 4\n",
           job_options_help);
}

static bool parse(int argc, char **argv, struct request *request, struct error *error)
{
    struct option options[JOB_OPTION_COUNT + 4] = {
        {"help", no_argument, NULL, OPTION_HELP},
        {"json", no_argument, NULL, OPTION_JSON},
        {"layer", no_argument, NULL, OPTION_LAYER},
    };
    job_options_list(options + 3);
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (code == ':')
            return fail(error, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < OPTION_JSON)
            return fail(error, "unknown option '-%c'; --help lists them", optopt);
        if (code == '?')
            return fail(error, "unknown option '%s'; --help lists them", argv[optind - 1]);
        if (is_job_option(code) && !job_option_apply(&request->job, code, optarg, error))
            return false;
        request->help |= code == OPTION_HELP;
        request->json |= code == OPTION_JSON;
        request->layer |= code == OPTION_LAYER;
    }
    if (optind < argc)
        return fail(error, "unexpected argument '%s'; a config goes after --model", argv[optind]);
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
    if (request.help) {
        print_help();
        return true;
    }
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

int estimate_main(int argc, char **argv)
{
    struct error error;
    if (run(argc, argv, &error))
        return 0;
    fprintf(stderr, "vramtrace estimate: %s\n", error.message);
    return 2;
}
