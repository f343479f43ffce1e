#include "report/model/user_code.h"

#include <fnmatch.h>
#include <string.h>

#define INDUCTOR_HASH_LETTERS 52

char *path_with_slashes(const char *path)
{
    char *copy = xstrdup(path);
    for (char *at = copy; (at = strchr(at, '\\')); at++)
        *at = '/';
    return copy;
}

static bool matches_any(const char *path, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, path, 0) == 0)
            return true;
    return false;
}

static bool is_installed(const char *path)
{
    return strstr(path, "site-packages/") || strstr(path, "dist-packages/");
}

/* Inductor names a file for its hash, wherever its cache is, and FX numbers its graphs. */
static bool is_compiled(const char *path)
{
    static const char *const graphs[] = {"<eval_with_key>*", "fx_generated_*", NULL};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    size_t hash = strspn(name, "abcdefghijklmnopqrstuvwxyz234567");
    return matches_any(name, graphs) || matches_any(path, graphs) ||
           (*name == 'c' && hash == INDUCTOR_HASH_LETTERS && !strcmp(name + hash, ".py"));
}

/* It has no line that a user could change. What is typed at a prompt has a name in brackets too. */
static bool is_generated(const char *path)
{
    static const char *const caches[] = {"*/torchinductor_*", "*unsloth_compiled_cache/*", NULL};
    static const char *const typed[] = {"<stdin*", "<string>",    "<console>", "<*input*>",
                                        "<cell*>", "<command-*>", "<timed *>", NULL};
    return is_compiled(path) || matches_any(path, caches) ||
           (!fnmatch("<*>", path, 0) && !matches_any(path, typed));
}

bool is_compiled_frame(const struct frame *frame)
{
    AUTO_FREE char *path = path_with_slashes(frame->file);
    return is_compiled(path);
}

static bool is_plumbing(const char *path)
{
    static const char *const frameworks[] = {"*-packages/torch/*",
                                             "*-packages/tensorflow/*",
                                             "*-packages/jax/*",
                                             "*-packages/keras/src/backend/*",
                                             "*-packages/keras/src/ops/*",
                                             "*-packages/keras/src/utils/*",
                                             NULL};
    static const char *const python[] = {"*/lib/python[23]*/*", "*/lib64/python[23]*/*",
                                         "?:*/Lib/*", "?:*/lib/*", NULL};
    /* A PyTorch that was built in place is known by its own folders. */
    static const char *const torch[] = {
        "*/torch/nn/*",          "*/torch/autograd/*", "*/torch/optim/*", "*/torch/utils/*",
        "*/torch/distributed/*", "*/torch/amp/*",      "*/torch/_[a-z]*", NULL};
    return is_generated(path) || matches_any(path, frameworks) ||
           (!is_installed(path) && (matches_any(path, python) || matches_any(path, torch)));
}

bool is_plumbing_frame(const struct frame *frame)
{
    AUTO_FREE char *path = path_with_slashes(frame->file);
    return is_plumbing(path);
}

bool is_cuda_frame(const struct frame *frame)
{
    static const char *const functions[] = {"cuda[A-Z]*", "cu[A-Z]*", "__cudart*",
                                            "libcudart_static_*", NULL};
    static const char *const modules[] = {"*libcudart*", "*libcuda.so*", NULL};
    return !frame->is_python &&
           (matches_any(frame->function, functions) || matches_any(frame->file, modules));
}

/* Whether `part` is a run of whole components of `path`. The trace may come from another machine,
 * so a relative part matches at any depth. */
static bool has_components(const char *path, const char *part)
{
    while (!strncmp(part, "./", 2) || !strncmp(part, "../", 3))
        part = strchr(part, '/') + 1;
    size_t length = strlen(part);
    while (length && part[length - 1] == '/')
        length--;
    for (const char *at = path; *at; at++)
        if ((at == path || at[-1] == '/') && !strncmp(at, part, length) &&
            (at[length] == '/' || !at[length]))
            return true;
    return false;
}

static bool is_named(const struct user_code *user_code, const char *path)
{
    for (size_t i = 0; i < user_code->count; i++) {
        AUTO_FREE char *part = path_with_slashes(user_code->paths[i]);
        AUTO_FREE char *resolved = realpath(part, NULL);
        if (has_components(path, part) || (resolved && has_components(path, resolved)))
            return true;
    }
    return false;
}

bool is_user_frame(const struct user_code *user_code, const struct frame *frame)
{
    if (!frame->is_python || !frame->file[0])
        return false;
    AUTO_FREE char *path = path_with_slashes(frame->file);
    /* Dataclasses make their methods from strings; `python -c` runs a module from one. */
    if (!strcmp(path, "<string>") && strstr(frame->function, "__init__"))
        return false;
    return is_named(user_code, path) || (!is_installed(path) && !is_plumbing(path));
}
