#include "tools/launcher/launcher.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "report/view/text/screen.h"
#include "tools/launcher/doctor/checkup.h"
#include "tools/launcher/run.h"
#include "tools/launcher/trial.h"

#define LABEL_WIDTH 20

#define EXIT_NOT_TRACED 1

static const struct {
    const char *module, *name, *gets;
} other_frameworks[] = {
    {"tensorflow", "TensorFlow", "tensors, steps and layers"},
    {"jax", "JAX", "arrays, and each compiled function's temporaries"},
    {"cupy", "CuPy", "what its pool takes from CUDA, and not the arrays in it"},
};

struct doctor_options {
    const char *python;
    bool library;
};

SCREEN_FORMAT(4)
static void print_row(struct screen *screen, const char *label, int style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    screen_put(screen, STYLE_PLAIN, "  %s", label);
    screen_pad(screen, LABEL_WIDTH);
    screen_wrap(screen, style, LABEL_WIDTH, "%s", text);
}

static void print_driver(struct screen *screen, const struct driver_facts *driver)
{
    int major = driver->cuda_version / 1000, minor = driver->cuda_version % 1000 / 10;
    if (driver->gpu_count)
        print_row(screen, "driver", STYLE_PLAIN, "CUDA %d.%d, with %d x %s", major, minor,
                  driver->gpu_count, driver->gpu_name);
    else if (driver->loads)
        print_row(screen, "driver", STYLE_WARNING, "CUDA %d.%d, but no GPU: %s", major, minor,
                  driver->error);
    else
        print_row(screen, "driver", STYLE_WARNING,
                  "none, so jobs need `vramtrace run --simulate GPU`");
}

static void print_machine(struct screen *screen, const struct checkup *checkup, const char *python)
{
    AUTO_FREE char *version = checkup_fact(checkup, "python");
    AUTO_FREE char *executable = checkup_fact(checkup, "executable");
    AUTO_FREE char *torch = checkup_fact(checkup, "torch");
    AUTO_FREE char *torch_error = checkup_fact(checkup, "torch_error");
    screen_heading(screen, "THIS MACHINE");
    screen_newline(screen);
    print_driver(screen, &checkup->driver);
    if (!version || !executable) {
        print_row(screen, "Python", STYLE_BAD, "%s did not run: name one with --python", python);
        return;
    }
    print_row(screen, "Python", STYLE_PLAIN, "%s, %s", version, executable);
    if (torch && torch_error)
        print_row(screen, "PyTorch", STYLE_BAD, "%s cannot use the GPU: %s", torch, torch_error);
    else
        print_row(screen, "PyTorch", STYLE_PLAIN, "%s", torch ?: "not installed in this Python");
}

static void print_sight(struct screen *screen, const char *what, bool seen, const char *why_not)
{
    if (seen)
        print_row(screen, what, STYLE_GOOD, "yes");
    else
        print_row(screen, what, STYLE_WARNING, "no: %s", why_not);
}

static void print_tensors(struct screen *screen, const struct checkup *checkup)
{
    AUTO_FREE char *allocator = checkup_fact(checkup, "allocator");
    AUTO_FREE char *torch_error = checkup_fact(checkup, "torch_error");
    if (!allocator || torch_error) {
        print_sight(screen, "PyTorch tensors", false, "this Python has no PyTorch that uses CUDA");
        return;
    }
    if (checkup->has_tensors)
        print_sight(screen, "PyTorch tensors", true, NULL);
    else if (strcmp(allocator, "native") != 0 || getenv("PYTORCH_NO_CUDA_MEMORY_CACHING"))
        print_row(screen, "PyTorch tensors", STYLE_GOOD,
                  "yes, as CUDA calls: PyTorch's own cache is turned off");
    else
        print_sight(screen, "PyTorch tensors", false,
                    "this PyTorch's allocator is hidden, so only its segments show");
    print_sight(screen, "shapes and dtypes", checkup->has_shapes,
                "buckets rest on stacks, sizes and lifetimes alone");
}

static void print_sights(struct screen *screen, const struct checkup *checkup)
{
    screen_heading(screen, "WHAT A TRACE WILL SHOW");
    screen_line(screen, STYLE_PLAIN, " (tried on %s GPU)",
                checkup->simulated ? "a simulated" : "this");
    print_sight(screen, "CUDA allocations", checkup->traced, "the trial run left none in a trace");
    if (checkup->traced) {
        print_tensors(screen, checkup);
        print_sight(screen, "Python frames", checkup->has_python_frames,
                    "the tracer does not know this build of Python");
        print_sight(screen, "native frames", checkup->has_native_frames, "unwinding failed");
    }
    for (size_t i = 0; i < COUNT_OF(other_frameworks); i++) {
        AUTO_FREE char *installed = checkup_fact(checkup, other_frameworks[i].module);
        if (installed)
            print_row(screen, other_frameworks[i].name, STYLE_PLAIN, "%s (not tried)",
                      other_frameworks[i].gets);
    }
    ARRAY_FOREACH (note, &checkup->notes)
        print_row(screen, "note", STYLE_WARNING, "%s", *note);
}

static bool examine(const char *tracer, const char *python, int *status, struct error *error)
{
    struct screen screen = screen_on(stdout);
    screen_line(&screen, STYLE_BOLD, "vramtrace " VRAMTRACE_VERSION ". To trace a job, either of:");
    puts("  vramtrace run -- python train.py");
    /* LD_PRELOAD splits at spaces, and has no quoting. */
    if (strchr(tracer, ' '))
        printf("  LD_LIBRARY_PATH=\"%.*s\" LD_PRELOAD=libvramtrace.so python train.py\n",
               (int)(strrchr(tracer, '/') - tracer), tracer);
    else
        printf("  LD_PRELOAD=%s python train.py\n", tracer);

    struct checkup checkup;
    bool ran = checkup_run(&checkup, python, error);
    if (ran) {
        print_machine(&screen, &checkup, python);
        print_sights(&screen, &checkup);
        *status = checkup.traced && checkup.status == 0 ? 0 : EXIT_NOT_TRACED;
    }
    checkup_deinit(&checkup);
    return ran;
}

static bool doctor(int argc, char **argv, int *status, struct error *error)
{
    struct doctor_options options = {.python = trial_default_python()};
    char **operands = command_parse(&doctor_command, argc, argv, &options, error);
    if (!operands || (*operands && !fail(error, "unexpected argument '%s'", *operands)))
        return false;
    AUTO_FREE char *tracer = run_find_tracer(error);
    if (tracer && options.library)
        puts(tracer);
    return tracer && (options.library || examine(tracer, options.python, status, error));
}

static int doctor_main(int argc, char **argv)
{
    struct error error;
    int status = 0;
    bool done = doctor(argc, argv, &status, &error);
    trial_honour_interruption();
    return done ? status : command_refuse("vramtrace", &error);
}

#define FIELD(name) .field = offsetof(struct doctor_options, name)

static const struct flag flags[] = {
    {"python", "PATH", "the Python to try (default: python, or else python3)", flag_text,
     FIELD(python), .takes_path = true},
    {"library", NULL, "print only the tracer's path, for LD_PRELOAD", flag_switch, FIELD(library)},
    HELP_FLAG,
    {0},
};

const struct command doctor_command = {
    "vramtrace doctor",
    "[OPTION]...",
    "say where the tracer is, and what it will see on this machine",
    "Says where the tracer is, and what it will and will not see on this machine.\n"
    "\n"
    "It traces a few allocations with your Python and PyTorch and reads them back:\n"
    "on your GPU, or on a simulated one where there is none.\n",
    {{"Options", flags, 0}},
    {{"Exit status", .text = "  0  GPU memory can be traced, if perhaps not in full\n"
                             "  1  it cannot\n"
                             "  2  bad usage, or an incomplete installation\n"},
     {"Examples", .text = "  vramtrace doctor\n"
                          "  vramtrace doctor --python .venv/bin/python\n"
                          "  LD_PRELOAD=$(vramtrace doctor --library) python train.py\n"}},
    .main = doctor_main,
};
