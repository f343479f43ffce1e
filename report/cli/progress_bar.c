#include "report/cli/progress_bar.h"

#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "report/view/text/screen.h"

#define QUIET_SECONDS 0.5
#define SECONDS_PER_DRAWING 0.1
#define BAR_WIDTH 24
#define ERASE_LINE "\r\033[K"

double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void progress_bar_init(struct progress_bar *bar, bool wanted)
{
    const char *terminal = getenv("TERM");
    *bar = (struct progress_bar){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .next_drawing = monotonic_seconds() + QUIET_SECONDS,
        .enabled = wanted && isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb")),
    };
}

/* How many passes a file takes is not known ahead, so one file's bar starts again for each. */
static void draw(struct progress_bar *bar)
{
    double now = monotonic_seconds();
    if (!bar->enabled || now < bar->next_drawing)
        return;
    bar->next_drawing = now + SECONDS_PER_DRAWING;
    bar->drawn = true;
    struct screen screen = screen_on(stderr);
    struct winsize size;
    if (!ioctl(STDERR_FILENO, TIOCGWINSZ, &size) && size.ws_col)
        screen.width = size.ws_col - 1;
    int percent =
        (int)(100 * (bar->files > 1 ? (double)bar->file / (double)bar->files : bar->fraction));
    fputs(ERASE_LINE, stderr);
    screen_put(&screen, STYLE_PLAIN, "[");
    screen_bar(&screen, STYLE_PLAIN, BAR_WIDTH, (uint64_t)percent, 100);
    screen_pad(&screen, BAR_WIDTH + 1);
    screen_put(&screen, STYLE_PLAIN, "] %3d%% ", percent);
    if (bar->files > 1)
        screen_put(&screen, STYLE_PLAIN, "file %zu of %zu, ", bar->file + 1, bar->files);
    screen_put(&screen, STYLE_PLAIN, "pass %u over %s", bar->pass, basename(bar->path));
    fflush(stderr);
}

static void update(void *context, double fraction)
{
    struct progress_bar *bar = context;
    if (pthread_mutex_trylock(&bar->lock))
        return;
    bar->pass += fraction < bar->fraction;
    bar->fraction = fraction;
    draw(bar);
    pthread_mutex_unlock(&bar->lock);
}

struct progress progress_bar_progress(struct progress_bar *bar)
{
    return (struct progress){bar->enabled ? update : NULL, bar};
}

void progress_bar_start_file(struct progress_bar *bar, const char *path, size_t file, size_t files)
{
    bar->path = path;
    bar->file = file;
    bar->files = files;
    bar->pass = 1;
    bar->fraction = 0;
    draw(bar);
}

void progress_bar_clear(struct progress_bar *bar)
{
    if (bar->drawn)
        fputs(ERASE_LINE, stderr);
    fflush(stderr);
    bar->drawn = false;
}
