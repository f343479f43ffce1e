#include "tools/launcher/doctor/checkup.h"

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

#include "tools/launcher/run.h"
#include "tools/launcher/trial.h"

/* Importing PyTorch from a cold network file system can take minutes. */
#define TIMEOUT_SECONDS 600
#define STAND_IN_GPU "a100-80gb"

__asm__(".pushsection .rodata\n"
        "doctor_sample: .incbin \"tools/launcher/doctor/sample.py\"\n"
        ".byte 0\n"
        ".popsection");
extern char doctor_sample[] __attribute__((visibility("hidden")));

#define DRIVER_CALL(library, function, ...)                                                        \
    ({                                                                                             \
        __typeof__(&function) found = dlsym(library, #function);                                   \
        found ? found(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND;                                         \
    })

static struct driver_facts ask_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    struct driver_facts facts = {.loads = library, .error = ""};
    if (!library)
        return facts;
    DRIVER_CALL(library, cuDriverGetVersion, &facts.cuda_version);
    CUresult result = DRIVER_CALL(library, cuInit, 0);
    if (result == CUDA_SUCCESS) {
        DRIVER_CALL(library, cuDeviceGetCount, &facts.gpu_count);
        DRIVER_CALL(library, cuDeviceGetName, facts.gpu_name, sizeof facts.gpu_name, 0);
    } else if (DRIVER_CALL(library, cuGetErrorName, result, &facts.error) != CUDA_SUCCESS) {
        facts.error = "an unknown error";
    }
    return facts;
}

static void see_allocation(struct checkup *checkup, const struct catalog *catalog,
                           const struct event *event)
{
    checkup->traced = true;
    checkup->has_shapes |= catalog->shapes.items[event->shape].rank != SHAPE_UNKNOWN_RANK;
    for (uint32_t stack = event->stack; stack; stack = stack_caller(catalog, stack)) {
        bool is_python = stack_frame(catalog, stack)->is_python;
        checkup->has_python_frames |= is_python;
        checkup->has_native_frames |= !is_python;
    }
}

static void read_trace(struct checkup *checkup, const char *path)
{
    struct error error;
    struct source *source = source_open(path, &error);
    if (!source) {
        *ARRAY_PUSH(&checkup->notes) = xstrdup(error.message);
        return;
    }
    checkup->simulated |= *source->run.simulated_gpu != '\0';
    ARRAY_FOREACH (note, &source->run.notes)
        *ARRAY_PUSH(&checkup->notes) = xstrdup(*note);
    if (source->devices.count) {
        checkup->has_tensors = source->devices.items[0].allocators;
        void *reading = source->format->start(source, 0);
        struct event events[64];
        for (size_t count; (count = source->format->next(reading, events, COUNT_OF(events)));) {
            for (size_t i = 0; i < count; i++) {
                if (events[i].kind == EVENT_ALLOC || events[i].kind == EVENT_CUDA_ALLOC)
                    see_allocation(checkup, &source->catalog, &events[i]);
            }
        }
        source->format->stop(reading);
    }
    source_close(source);
}

bool checkup_run(struct checkup *checkup, const char *python, struct error *error)
{
    *checkup = (struct checkup){.driver = ask_driver()};
    checkup->simulated = !checkup->driver.gpu_count;
    struct run_options options = {0};
    if (checkup->simulated) {
        options.gpu = gpu_profile_find(STAND_IN_GPU);
        unsetenv("CUDA_VISIBLE_DEVICES");
    }
    if (!run_set_environment(&options, error))
        return false;

    struct trial trial;
    bool ran = trial_start(&trial, (char *[]){(char *)python, "-c", doctor_sample, NULL}, error) &&
               (trial_wait(&trial, TIMEOUT_SECONDS) ||
                fail(error, "%s did not finish in %d seconds", python, TIMEOUT_SECONDS));
    if (ran) {
        checkup->output = trial_output(&trial);
        checkup->status = trial.status;
        path_list traces = trial_traces(&trial);
        if (traces.count)
            read_trace(checkup, traces.items[0]);
        paths_free(&traces);
        if (trial.status != 0)
            trial_relay_ending(&trial, 10);
    }
    trial_deinit(&trial);
    return ran;
}

void checkup_deinit(struct checkup *checkup)
{
    ARRAY_FOREACH (note, &checkup->notes)
        free(*note);
    ARRAY_FREE(&checkup->notes);
    free(checkup->output);
}

char *checkup_fact(const struct checkup *checkup, const char *name)
{
    AUTO_FREE char *prefix = xasprintf("fact %s ", name);
    const char *value = NULL;
    for (const char *at = checkup->output; (at = strstr(at, prefix)); at = value)
        value = at + strlen(prefix);
    return value ? xasprintf("%.*s", (int)strcspn(value, "\n"), value) : NULL;
}
