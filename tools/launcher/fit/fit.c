#include "tools/launcher/launcher.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "tools/launcher/fit/summary.h"

enum {
    EXIT_NOTHING_FITS = 1,

    EXIT_COMMAND_FAILED = 3,
};

static int exit_status(const struct fit_loop *loop)
{
    if (loop->limit == LIMIT_ERROR)
        return EXIT_COMMAND_FAILED;
    if (loop->limit == LIMIT_NONE || loop->limit == LIMIT_NO_GPU)
        return STATUS_USAGE;
    return loop->best ? 0 : EXIT_NOTHING_FITS;
}

static bool copy_file(const char *from, const char *to, struct error *error)
{
    int source = open(from, O_RDONLY | O_CLOEXEC);
    int target = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    ssize_t copied = target < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(target, source, NULL, INT_MAX);
    bool done = (copied == 0) || fail(error, "cannot keep the trace as %s: %m", to);
    close(source);
    close(target);
    return done;
}

static bool keep_trace(const struct probe *probe, const char *path, struct error *error)
{
    if (!path || !probe)
        return true;
    path_list traces = trial_traces(&probe->trial);
    struct observation seen = observe(&traces);
    bool kept = !seen.devices || copy_file(traces.items[seen.fullest.trace], path, error);
    paths_free(&traces);
    return kept;
}

static bool fit(const struct fit_options *options, int *status, struct error *error)
{
    struct fit_loop loop;
    struct fit_loop_listener listener = {summary_show_running, summary_show_finished};
    struct run_options whole = options->run;
    whole.memory += options->margin;
    run_announce(&whole);
    bool done = fit_loop_run(&loop, options, listener, error);
    if (done) {
        summary_relay_output(&loop);
        fputc('\n', stderr);
        (options->json ? summary_print_json : summary_print_text)(&loop, options);
        *status = exit_status(&loop);
        done = keep_trace(loop.best, options->output, error);
    }
    fit_loop_deinit(&loop);
    return done;
}

int fit_main(int argc, char **argv)
{
    struct fit_options options;
    struct error error;
    int status = 0;
    bool done = fit_options_parse(&options, argc, argv, &error) &&
                run_set_environment(&options.run, &error) && fit(&options, &status, &error);
    trial_honour_interruption();
    return done ? status : command_refuse("vramtrace", &error);
}
