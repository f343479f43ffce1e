#include "tools/launcher/transformers/scripts.h"

#include <math.h>
#include <string.h>

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define LINES_RELAYED 12

#define SCRIPTS(X)                                                                                 \
    X(answer)                                                                                      \
    X(batches) X(empty_model) X(estimate) X(hollow) X(job_loop) X(placement) X(stand_in_tokenizer)

#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n"                                                               \
            "script_" #name ": .incbin \"tools/launcher/transformers/" #name ".py\"\n"             \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern char script_##name[] __attribute__((visibility("hidden")));
SCRIPTS(EMBED)

#define ROW(name) {#name ".py", script_##name},
static const struct {
    const char *name, *text;
} scripts[] = {SCRIPTS(ROW)};

/* Python looks for modules beside a script, and so not in the working folder, which may be a
 * model's repository. */
static bool write_scripts(const char *folder, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, scripts[i].name);
        FILE *file = fopen(path, "we");
        bool written = file && fputs(scripts[i].text, file) >= 0;
        if ((file && fclose(file)) || !written)
            return fail(error, "cannot write %s: %m", path);
    }
    return true;
}

static void keep_offline(void)
{
    setenv("HF_HUB_OFFLINE", "1", 1);
    setenv("USE_HUB_KERNELS", "0", 1);
    unsetenv("PYTHONSAFEPATH");
}

/* An answer may quote the config, and errors go to the terminal as they are. */
static bool refuse_plainly(const char *text, struct error *error)
{
    fail(error, "%s", text);
    for (char *at = error->message; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = ' ';
    return false;
}

static json_t *read_answer(const struct trial *trial, const char *python, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/answer.json", trial->folder);
    json_auto_t *answer = json_load_file(path, 0, NULL);
    if (answer && !json_object_get(answer, "error"))
        return json_incref(answer);
    if (answer) {
        refuse_plainly(answer_text(answer, "error"), error);
    } else if (trial->status == STATUS_CANNOT_RUN || trial->status == STATUS_NOT_FOUND) {
        fail(error,
             "%s cannot be run. Name with --python a Python that has PyTorch and transformers: "
             "`pip install torch transformers`",
             python);
    } else {
        trial_relay_ending(trial, LINES_RELAYED);
        fail(error,
             "%s ended with status %d and no answer. It needs to be Python 3.9 or later, "
             "with a PyTorch and a transformers that can run the model: `pip install -U torch "
             "transformers`",
             python, trial->status);
    }
    return NULL;
}

json_t *script_ask(struct trial *trial, const char *python, const char *script,
                   const json_t *request, struct error *error)
{
    python = python ?: trial_default_python();
    if (!trial_prepare(trial, error))
        return NULL;
    keep_offline();
    AUTO_FREE char *path = xasprintf("%s/%s.py", trial->folder, script);
    AUTO_FREE char *text = json_dumps(request, JSON_ENSURE_ASCII);
    if (!write_scripts(trial->folder, error) ||
        !trial_launch(trial, (char *[]){(char *)python, path, text, NULL}, error))
        return NULL;
    if (trial_wait(trial, INFINITY))
        return read_answer(trial, python, error);
    fail(error, "interrupted");
    return NULL;
}

bool script_set_path(json_t *request, const char *key, const char *path, struct error *error)
{
    return json_object_set_new(request, key, json_string(path)) == 0 ||
           fail(error, "the %s's path is not UTF-8", key);
}
