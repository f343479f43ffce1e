/* Finds our libraries, and puts them and their settings into the environment. */
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "report/base/memory.h"
#include "tools/launcher/run.h"
#include "tools/sim/environment.h"

#define TRACER "libvramtrace.so"

static const char *const stand_ins[] = {
    "libvramtrace-sim.so", SIM_RUNTIME,    "libcublas-sim.so",  "libcudnn-sim.so",
    "libnccl-sim.so",      "libcuda.so.1", "libnvidia-ml.so.1",
};

/* Ways round what the stand-ins lack. A value that the user has set stays. */
static const struct {
    const char *name, *value;
} simulation_defaults[] = {
    {"TORCH_CUDNN_V8_API_DISABLED", "1"},     /* cuDNN's graph API */
    {"TORCH_CUDNN_SDPA_DEPRIORITIZED", "1"},  /* cuDNN's attention */
    {"TORCH_DISABLE_NATIVE_JIT", "1"},        /* eager operators that would be compiled first */
    {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1"}, /* the versions of libraries that have no stand-in */
};

static char *find_beside_executable(const char *built, const char *installed, struct error *error)
{
    AUTO_FREE char *executable = realpath("/proc/self/exe", NULL);
    if (!executable) {
        fail(error, "cannot find vramtrace's own folder: /proc/self/exe: %m");
        return NULL;
    }
    const char *folder = dirname(executable);
    AUTO_FREE char *first = xasprintf("%s/%s", folder, built);
    AUTO_FREE char *second = xasprintf("%s/%s", folder, installed);
    char *found = realpath(first, NULL) ?: realpath(second, NULL);
    if (!found)
        fail(error, "the installation is incomplete: found neither %s nor %s", first, second);
    return found;
}

char *run_find_tracer(struct error *error)
{
    return find_beside_executable(TRACER, "../lib/" TRACER, error);
}

char *run_find_stand_ins(struct error *error)
{
    return find_beside_executable("sim", "../lib/vramtrace", error);
}

static void prepend(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    AUTO_FREE char *value = old && *old ? xasprintf("%s:%s", item, old) : xstrdup(item);
    setenv(variable, value, 1);
}

static void append(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    AUTO_FREE char *value = old && *old ? xasprintf("%s:%s", old, item) : xstrdup(item);
    setenv(variable, value, 1);
}

static void set_number(const char *variable, uint64_t number)
{
    AUTO_FREE char *value = xasprintf("%" PRIu64, number);
    setenv(variable, value, 1);
}

/* LD_PRELOAD splits at spaces, so such a library goes by its bare name and LD_LIBRARY_PATH. */
static char *preload_entry(const char *folder, const char *name)
{
    return strchr(folder, ' ') ? xstrdup(name) : xasprintf("%s/%s", folder, name);
}

static bool check_folder(const char *folder, struct error *error)
{
    return !strpbrk(folder, ":;") ||
           fail(error, "libraries cannot be loaded from %s, which has ':' or ';' in its name",
                folder);
}

static bool add_tracer(struct error *error)
{
    const char *preload = getenv("LD_PRELOAD");
    AUTO_FREE char *path = run_find_tracer(error);
    if (!path)
        return false;
    const char *folder = dirname(path);
    if (!check_folder(folder, error))
        return false;
    AUTO_FREE char *entry = preload_entry(folder, TRACER);
    if (!strchr(entry, '/'))
        prepend("LD_LIBRARY_PATH", folder);
    /* Behind the user's own preloads: a sanitizer's runtime must stay first. */
    if (!preload || !strstr(preload, entry))
        append("LD_PRELOAD", entry);
    return true;
}

static bool add_stand_ins(struct error *error)
{
    AUTO_FREE char *folder = run_find_stand_ins(error);
    if (!folder || !check_folder(folder, error))
        return false;
    unsetenv(SIM_ENV_PRELOAD);
    for (size_t i = 0; i < COUNT_OF(stand_ins); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, stand_ins[i]);
        if (access(path, R_OK) != 0)
            return fail(error, "the installation is incomplete: %s: %m", path);
        AUTO_FREE char *entry = preload_entry(folder, stand_ins[i]);
        append(SIM_ENV_PRELOAD, entry);
        append("LD_PRELOAD", entry);
    }
    setenv(SIM_ENV_FOLDER, folder, 1);
    prepend("LD_LIBRARY_PATH", folder);
    return true;
}

static void describe_machine(const struct run_options *options)
{
    setenv(SIM_ENV_GPU, options->gpu->name, 1);
    set_number(SIM_ENV_MEMORY, options->memory ?: (uint64_t)options->gpu->memory_mib << 20);
    set_number(SIM_ENV_GPUS, options->gpu_count ?: 1);
    if (options->routes_unevenly)
        setenv(SIM_ENV_ROUTING, "worst", 1);
    if (!getenv(SIM_ENV_SESSION))
        set_number(SIM_ENV_SESSION, (uint64_t)time(NULL) << 32 | (uint64_t)getpid());
    for (size_t i = 0; i < COUNT_OF(simulation_defaults); i++)
        setenv(simulation_defaults[i].name, simulation_defaults[i].value, 0);
}

/* What torchrun would set for the first rank. Port 0 lets the store choose a free one. */
static void act_as_first_rank(int world_size)
{
    setenv(SIM_ENV_ALONE, "1", 1);
    set_number("WORLD_SIZE", world_size);
    set_number("LOCAL_WORLD_SIZE", 1);
    set_number("RANK", 0);
    set_number("LOCAL_RANK", 0);
    set_number("GROUP_RANK", 0);
    setenv("MASTER_ADDR", "127.0.0.1", 1);
    set_number("MASTER_PORT", 0);
}

void run_set_output(const char *folder, const char *pattern)
{
    AUTO_FREE char *escaped = xcalloc(strlen(folder) + 1, 2);
    for (char *to = escaped; *folder; folder++) {
        if (*folder == '%')
            *to++ = '%';
        *to++ = *folder;
    }
    AUTO_FREE char *path = xasprintf("%s%s%s", escaped, *escaped ? "/" : "", pattern);
    setenv("VRAMTRACE_OUTPUT", path, 1);
}

/* The path is made absolute, as the command may change folder. */
static void set_output(const char *output)
{
    AUTO_FREE char *here = output[0] == '/' ? NULL : getcwd(NULL, 0);
    run_set_output(here ?: "", output);
}

bool run_set_environment(const struct run_options *options, struct error *error)
{
    if (!options->gpu && (options->memory || options->gpu_count))
        return fail(error, "%s needs --simulate GPU", options->memory ? "--memory" : "--gpus");
    if (!options->gpu && (options->world_size || options->routes_unevenly))
        return fail(error, "%s needs --simulate GPU",
                    options->world_size ? "--world-size" : "--routing");
    if (options->output)
        set_output(options->output);
    if (!options->no_trace && !add_tracer(error))
        return false;
    if (!options->gpu)
        return true;
    describe_machine(options);
    if (options->world_size)
        act_as_first_rank(options->world_size);
    return add_stand_ins(error);
}
