#include "tools/launcher/launcher.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "report/analysis/advice/described_job.h"
#include "report/cli/job_flags.h"
#include "report/cli/values.h"
#include "report/view/json/json.h"
#include "report/view/text/text.h"
#include "tools/launcher/estimate/built.h"
#include "tools/launcher/run.h"
#include "tools/launcher/trial.h"

/* The one whose kernels and workspaces the formula takes. */
#define USUAL_GPU "a100-80gb"

struct request {
    struct job job;
    bool json, layer;
    const char *python;
    const struct gpu_profile *gpu;
    struct target target;
};

static bool parse(int argc, char **argv, struct request *request, struct error *error)
{
    char **operands = command_parse(&estimate_command, argc, argv, request, error);
    if (!operands)
        return false;
    if (*operands)
        return fail(error, "unexpected argument '%s'; a config goes after --model", *operands);
    if (request->layer && !request->job.model.lacking &&
        (!job_has_activations(&request->job) || request->job.inference || request->job.new_tokens))
        return fail(error, "--layer needs --model, --batch and --seq, and applies to training");
    if (request->target.bytes && request->job.formula == FORMULA_TEXTBOOK)
        return fail(error, "--target needs the order of allocations: use --formula refined");
    return true;
}

/* Why the model is to be built and run, or NULL where the formula serves. Free it. */
static char *reason_to_build(const struct request *request)
{
    const struct job *job = &request->job;
    struct model_config model;
    struct error cause;
    if (job->model.lacking && !config_read(job->model_path, &model, &cause))
        return xstrdup(cause.message);
    if (request->gpu)
        return xstrdup("--simulate asks for a run");
    if (job->new_tokens && job->has_model && job->model.layout == LAYOUT_ENCODER_DECODER)
        return xstrdup("the formula's --generate covers decoder-only models");
    if (request->python && *job->model.unmodelled && !request->layer && !built_obstacle(job))
        return xasprintf("the formula does not model %s", job->model.unmodelled);
    return NULL;
}

static bool by_formula(const struct request *request, struct estimate *estimate,
                       struct error *error)
{
    if (!estimate_init(estimate, &request->job, error))
        return false;
    if (*request->job.model.unmodelled && !request->python)
        estimate_note(estimate, "With --python PATH, transformers' own model is run instead.");
    return true;
}

static bool by_a_run(const struct request *request, const char *reason, struct built *built,
                     struct estimate *estimate, struct error *error)
{
    const char *obstacle =
        request->layer ? "--layer applies to the formula only" : built_obstacle(&request->job);
    if (obstacle)
        return fail(error, "%s, but %s", reason, obstacle);
    if (request->target.bytes && !request->job.batch)
        return fail(error, "%s, so --target needs --batch and --seq", reason);
    built->python = request->python;
    built->request.target = request->target;
    built->gpu = request->gpu ?: gpu_profile_find(USUAL_GPU);
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "%s: %s, so the model runs on the simulated GPU...\n",
                estimate_command.name, reason);
    struct error cause;
    return built_estimate(built, estimate, &request->job, &cause) ||
           fail(error,
                "%s, so the model has to be built and run. But %s. Without that, give the "
                "parameter count with "
                "--params in place of --model, or measure your own script with `vramtrace run "
                "--simulate GPU -- COMMAND`",
                reason, cause.message);
}

static void print_json(const struct estimate *estimate, const struct plan *plan)
{
    json_t *object = json_estimate(estimate);
    SET("plan", plan ? json_plan(plan) : json_null());
    json_print(stdout, object);
}

static void print_text(const struct request *request, const struct estimate *estimate,
                       const struct plan *plan)
{
    struct screen screen = screen_on(stdout);
    text_estimate(&screen, estimate);
    if (request->layer)
        text_estimated_layer(&screen, estimate);
    if (plan)
        text_plan_table(&screen, plan);
}

static bool print(const struct request *request, const struct estimate *estimate,
                  const struct built *built, struct error *error)
{
    struct plan of_formula = {0};
    const struct plan *plan = built->report ? built->report->devices.items[0].plan : NULL;
    if (request->target.bytes && !built->report) {
        plan_from_estimate(&of_formula, estimate, request->target);
        plan = &of_formula;
    }
    if (request->json)
        print_json(estimate, plan);
    else
        print_text(request, estimate, plan);
    plan_deinit(&of_formula);
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           fail(error, "cannot write the estimate: %s", strerror(errno));
}

static bool run(int argc, char **argv, struct error *error)
{
    struct request request = {.job.takes_any_model = true};
    if (!parse(argc, argv, &request, error))
        return false;
    struct estimate estimate = {0};
    struct built built = {0};
    AUTO_FREE char *reason = reason_to_build(&request);
    bool done = (reason ? by_a_run(&request, reason, &built, &estimate, error)
                        : by_formula(&request, &estimate, error)) &&
                print(&request, &estimate, &built, error);
    estimate_deinit(&estimate);
    built_deinit(&built);
    return done;
}

static int estimate_main(int argc, char **argv)
{
    struct error error;
    bool done = run(argc, argv, &error);
    trial_honour_interruption();
    return done ? 0 : command_refuse(estimate_command.name, &error);
}

#define FIELD(name) .field = offsetof(struct request, name)

static const struct flag flags[] = {
    {"layer", NULL, "list the tensors that one layer saves for backward", flag_switch,
     FIELD(layer)},
    {"python", "PATH", "a Python with transformers, for what the formula lacks", flag_text,
     FIELD(python), .takes_path = true},
    {"simulate", "GPU", "run the model on this GPU, and use no formula", read_gpu, FIELD(gpu),
     .choice = gpu_choice},
    {"target", "SIZE|GPU", "plan the changes with which the job fits this GPU", read_target,
     FIELD(target)},
    {"json", NULL, "print JSON, with sizes in bytes", flag_switch, FIELD(json)},
    HELP_FLAG,
    {0},
};

const struct command estimate_command = {
    "vramtrace estimate",
    "[--model PATH] [--params N] [OPTION]...",
    "work out a model's memory from its config, with no script",
    "Works out what a transformer needs on one GPU, with no script. It needs\n"
    "--model or --params; given both, --params overrides the count. The defaults are\n"
    "training in fp32 with Adam and fused attention, by the refined formula.\n"
    "\n"
    "Where the formula lacks the family or an option, your own transformers builds\n"
    "the model on the simulated GPU. Code from a model's repository is never run.\n",
    {{"Options", flags, 0}, {"Describing the job", job_flags, offsetof(struct request, job)}},
    {{"Examples",
      .text = "  vramtrace estimate --model config.json --batch 8 --seq 1024 --precision amp\n"
              "  vramtrace estimate --params 7B --precision bf16 --gpus 8 --shard fsdp\n"
              "  vramtrace estimate --model config.json --batch 8 --seq 2048 --target 24GiB\n"
              "  vramtrace estimate --model config.json --lora 16 --weight-bits 4\n"}},
    .main = estimate_main,
};
