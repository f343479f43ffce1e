#include "tools/launcher/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "report/base/memory.h"
#include "report/cli/progress_bar.h"
#include "tools/launcher/run.h"

#define OUTPUT_NAME "output"
#define OUTPUT_KEPT (64 * 1024)
#define OUR_PREFIX "vramtrace: "
#define WAIT_SLICE_MS 50

static volatile sig_atomic_t interruption;

static void note_interruption(int signal)
{
    interruption = signal;
}

static void catch_interruptions(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        /* One that is ignored, as under nohup, stays so. */
        if (signal(signals[i], note_interruption) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    }
}

__attribute__((noreturn)) static void become_command(const char *folder, char *const *command)
{
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int output =
        open(xasprintf("%s/" OUTPUT_NAME, folder), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        _exit(126);
    /* Else Python holds back what it printed to a file, and prints it after the traceback. */
    setenv("PYTHONUNBUFFERED", "1", 1);
    run_set_output(folder, "trace.bin");
    execvp(command[0], command);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], strerror(errno));
    _exit(127);
}

bool trial_prepare(struct trial *trial, struct error *error)
{
    *trial = (struct trial){0};
    catch_interruptions();

    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary)
        temporary = "/tmp";
    AUTO_FREE char *pattern = xasprintf("%s/vramtrace-XXXXXX", temporary);
    if (!mkdtemp(pattern) || !(trial->folder = realpath(pattern, NULL)))
        return fail(error, "cannot make a folder in %s: %s", temporary, strerror(errno));
    return true;
}

bool trial_launch(struct trial *trial, char *const *command, struct error *error)
{
    trial->is_running = warden_start(&trial->warden, trial->folder, become_command, command);
    if (trial->is_running)
        return true;
    fail(error, "cannot start %s: %s", command[0], strerror(errno));
    rmdir(trial->folder);
    return false;
}

bool trial_start(struct trial *trial, char *const *command, struct error *error)
{
    return trial_prepare(trial, error) && trial_launch(trial, command, error);
}

static void wait_a_slice(struct trial *trial)
{
    int status = warden_wait(&trial->warden, WAIT_SLICE_MS);
    trial->is_running = status < 0;
    if (!trial->is_running)
        trial->status = status;
}

bool trial_wait(struct trial *trial, double seconds)
{
    double deadline = monotonic_seconds() + seconds;
    while (trial->is_running && !interruption && monotonic_seconds() < deadline)
        wait_a_slice(trial);
    return !trial->is_running;
}

void trial_stop(struct trial *trial)
{
    if (trial->is_running)
        warden_stop(&trial->warden);
    while (trial->is_running)
        wait_a_slice(trial);
}

void trial_deinit(struct trial *trial)
{
    warden_dismiss(&trial->warden);
    free(trial->folder);
    trial->folder = NULL;
    trial->is_running = false;
}

path_list trial_traces(const struct trial *trial)
{
    path_list paths = {0};
    struct error none_yet;
    paths_add_folder(&paths, trial->folder, &none_yet);
    return paths;
}

static FILE *open_output(const struct trial *trial)
{
    AUTO_FREE char *path = xasprintf("%s/" OUTPUT_NAME, trial->folder);
    return fopen(path, "re");
}

char *trial_output(const struct trial *trial)
{
    char *text = xcalloc(OUTPUT_KEPT + 1, 1);
    FILE *file = open_output(trial);
    if (!file)
        return text;
    if (fseek(file, -OUTPUT_KEPT, SEEK_END) != 0)
        fseek(file, 0, SEEK_SET);
    size_t size = fread(text, 1, OUTPUT_KEPT, file);
    fclose(file);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\0')
            text[i] = ' ';
    }
    return text;
}

static bool is_about_traces(const struct trial *trial, const char *line)
{
    return strstr(line, OUR_PREFIX) && strstr(line, trial->folder);
}

void trial_relay_ending(const struct trial *trial, unsigned lines)
{
    AUTO_FREE char *output = trial_output(trial);
    char *rest = output + strlen(output);
    while (rest > output && (rest[-1] != '\n' || lines-- > 0))
        rest--;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if ((rest || *line) && !is_about_traces(trial, line))
            fprintf(stderr, "  %s\n", line);
    }
}

void trial_relay_warnings(const struct trial *trial)
{
    FILE *file = open_output(trial);
    if (!file)
        return;
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        const char *ours = strstr(line, OUR_PREFIX);
        if (ours && !is_about_traces(trial, line))
            fputs(ours, stderr);
    }
    fclose(file);
}

static bool is_on_path(const char *program)
{
    AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, program);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

const char *trial_default_python(void)
{
    return is_on_path("python") ? "python" : "python3";
}

int trial_interruption(void)
{
    return interruption;
}

void trial_honour_interruption(void)
{
    if (!interruption)
        return;
    signal(interruption, SIG_DFL);
    raise(interruption);
}
