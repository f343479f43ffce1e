#include "tools/launcher/launcher.h"

#include <string.h>

#include "report/base/size.h"
#include "report/read/config_file.h"
#include "report/view/text/screen.h"
#include "report/view/wording.h"
#include "tools/launcher/transformers/scripts.h"

struct hollow_options {
    const char *python;
};

static void print_result(const json_t *answer, const char *folder)
{
    struct screen screen = screen_on(stdout);
    const char *size = SIZE(answer_count(answer, "bytes"));
    screen_wrap(&screen, STYLE_PLAIN, 0,
                "Wrote %s: %s with %s parameters in %s, all zeros. Its %s take %s of disk.", folder,
                answer_text(answer, "class"), COUNT(answer_count(answer, "parameters")),
                answer_text(answer, "dtype"), size, SIZE(answer_count(answer, "on_disk")));
    screen_wrap(&screen, STYLE_PLAIN, 0,
                "Give it to from_pretrained() in place of the model's name, under `vramtrace run "
                "--simulate GPU`.");
    screen_wrap(
        &screen, STYLE_WARNING, 0,
        "Do not copy or upload it: scp, rsync, tar, git, a Docker image, a synced folder, a "
        "bucket or a model hub would fill the sparse files in to %s of zeros that pass for "
        "a model. Make it again where it is needed.",
        size);
    if (json_is_true(json_object_get(answer, "was_quantized")))
        screen_wrap(&screen, STYLE_WARNING, 0,
                    "The config's quantization is left out, so these weights are larger than the "
                    "real ones. Load them with a BitsAndBytesConfig, or ask `vramtrace estimate`.");
    const char *tokenizer = answer_text(answer, "tokenizer");
    if (!strcmp(tokenizer, "stand-in"))
        screen_wrap(&screen, STYLE_WARNING, 0,
                    "Its tokenizer is a stand-in, so a text's length in tokens, and with it the "
                    "activations, will differ. For the real lengths, make MODEL a folder that also "
                    "holds the tokenizer's files.");
    else if (!strcmp(tokenizer, "missing"))
        screen_wrap(&screen, STYLE_PLAIN, 0,
                    "It has no tokenizer. If the script needs one, make MODEL a folder that also "
                    "holds all the tokenizer's files.");
}

static bool hollow(int argc, char **argv, struct error *error)
{
    struct hollow_options options = {0};
    char **operands = command_parse(&hollow_command, argc, argv, &options, error);
    if (!operands)
        return false;
    if (!operands[0] || !operands[1] || operands[2] || !*operands[1])
        return fail(error, "name a config and a new folder: vramtrace hollow config.json FOLDER");
    json_auto_t *config = config_file_load(operands[0], error);
    json_auto_t *request = json_object();
    if (!config || !script_set_path(request, "model", operands[0], error) ||
        !script_set_path(request, "folder", operands[1], error))
        return false;
    struct trial trial;
    json_auto_t *answer = script_ask(&trial, options.python, "hollow", request, error);
    trial_deinit(&trial);
    if (answer)
        print_result(answer, operands[1]);
    return answer;
}

static int hollow_main(int argc, char **argv)
{
    struct error error;
    bool done = hollow(argc, argv, &error);
    trial_honour_interruption();
    return done ? 0 : command_refuse(hollow_command.name, &error);
}

static const struct flag flags[] = {
    {"python", "PATH", "a Python with transformers (default: python or python3)", flag_text,
     offsetof(struct hollow_options, python), .takes_path = true},
    HELP_FLAG,
    {0},
};

const struct command hollow_command = {
    "vramtrace hollow",
    "[OPTION]... MODEL FOLDER",
    "make a checkpoint of empty weights, to simulate without a download",
    "Makes in FOLDER a checkpoint that from_pretrained() loads, with weights that are\n"
    "all zeros and take no disk. MODEL is a config.json, or a folder that holds one\n"
    "and perhaps a tokenizer. FOLDER is new, empty or hollow already.\n"
    "\n"
    "Do not copy or upload FOLDER: its sparse files would grow to their full size.\n",
    {{"Options", flags, 0}},
    {{"Examples", .text = "  vramtrace hollow config.json llama\n"
                          "  vramtrace run --simulate l4 -- python train.py --model llama\n"}},
    .main = hollow_main,
};
