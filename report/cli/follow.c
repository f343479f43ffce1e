#include "report/cli/follow.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "report/base/size.h"
#include "report/cli/progress_bar.h"
#include "report/cli/terminal.h"
#include "report/view/text/job_status.h"

#define SHORTEST_PAUSE 0.5
/* Pauses last this many times as long as a look, which leaves the CPU to the job. */
#define PAUSE_PER_LOOK 4
/* A look reads the start of each trace, and about this much of its end. */
#define RECENT_BYTES MIB
/* A new trace may lack its header for a moment. */
#define MOST_FAILED_LOOKS 6
#define SECONDS_PER_LOG_LINE 5

struct follower {
    const struct options *options;
    struct job_status job;
    bool on_screen;
    char *absent; /* a path that is not there yet, or NULL */
    size_t leftovers;
    int failed_looks;
    double next_log_line;
};

static bool is_there(const char *path)
{
    struct stat status;
    return !stat(path, &status) && (status.st_size || !S_ISREG(status.st_mode));
}

/* Returns false where a file could not be read. */
static bool look_at(struct follower *follower, const char *argument, struct error *error)
{
    const struct options *options = follower->options;
    struct error ignored;
    struct job_files files = {0};
    bool readable = true;
    if (!job_files_find(&files, &argument, 1, &ignored) && !follower->absent)
        follower->absent = xasprintf("a trace in %s", argument);
    ARRAY_FOREACH (path, &files.paths) {
        if (!is_there(*path)) {
            follower->absent = follower->absent ?: xstrdup(*path);
            continue;
        }
        struct source *source = source_open_recent(*path, RECENT_BYTES, error);
        readable &= source != NULL;
        if (source && (!options->one_rank || source->run.rank == options->rank)) {
            job_status_add(&follower->job, source, &options->request);
        } else {
            source_close(source);
        }
    }
    follower->leftovers += files.leftovers.count;
    job_files_free(&files);
    return readable;
}

static void look(struct follower *follower, struct error *error)
{
    free(follower->absent);
    follower->absent = NULL;
    follower->leftovers = 0;
    job_status_begin(&follower->job);
    bool readable = true;
    ARRAY_FOREACH (argument, &follower->options->traces)
        readable &= look_at(follower, *argument, error);
    follower->failed_looks = readable ? 0 : follower->failed_looks + 1;
}

static void text_waiting(struct screen *screen, const struct follower *follower)
{
    screen_line(screen, STYLE_PLAIN, "Waiting for %s", follower->absent ?: "the job to use a GPU");
}

static void draw(const struct follower *follower)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    struct screen screen = screen_on(stdout);
    screen.width = terminal_size().columns;
    screen.out = xopen_memstream(&text, &size);
    if (follower->job.fullest)
        text_job_status(&screen, &follower->job);
    else
        text_waiting(&screen, follower);
    if (follower->leftovers)
        screen_line(&screen, STYLE_DIM, "Traces of earlier jobs, left out: %zu",
                    follower->leftovers);
    fclose(screen.out);
    terminal_show(text, " q: stop and report ");
}

/* Standard output is kept for the report. */
static void log_line(struct follower *follower)
{
    struct screen screen = {.out = stderr, .width = INT32_MAX};
    if (follower->job.fullest && monotonic_seconds() >= follower->next_log_line) {
        text_job_status_line(&screen, &follower->job);
        follower->next_log_line = monotonic_seconds() + SECONDS_PER_LOG_LINE;
    } else if (follower->next_log_line < 0) {
        text_waiting(&screen, follower);
        follower->next_log_line = 0;
    }
}

/* Returns false when the user has had enough. */
static bool show_until(struct follower *follower, double deadline)
{
    if (!follower->on_screen)
        log_line(follower);
    enum wake wake = WAKE_REDRAW;
    while (wake == WAKE_REDRAW) {
        if (follower->on_screen)
            draw(follower);
        wake = terminal_wait(deadline);
    }
    return wake == WAKE_TIME;
}

bool follow(const struct options *options, struct error *error)
{
    struct follower follower = {.options = options, .next_log_line = -1};
    const struct job_status *job = &follower.job;
    follower.on_screen = terminal_enter();
    bool hopeless = false;
    for (;;) {
        double start = monotonic_seconds();
        look(&follower, error);
        double now = monotonic_seconds();
        bool settled = !follower.failed_looks || follower.failed_looks >= MOST_FAILED_LOOKS;
        hopeless = follower.failed_looks && settled && !job->running && !job->ended;
        if (hopeless || (job->ended && !job->running && settled) ||
            !show_until(&follower, now + fmax(SHORTEST_PAUSE, PAUSE_PER_LOOK * (now - start))))
            break;
    }
    terminal_leave();
    job_status_deinit(&follower.job);
    free(follower.absent);
    return !hopeless;
}
