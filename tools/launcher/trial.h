/* A command run out of sight, in the environment that run_set_environment() has made: its output
 * and its traces go to a temporary folder. Neither the folder nor any process outlasts ours. */
#pragma once

#include "report/read/folder.h"
#include "tools/launcher/warden.h"

struct trial {
    char *folder;
    struct warden warden;
    bool is_running;
    int status; /* as a shell gives it, once the command has ended */
};

/* `command` ends with NULL. The trial needs trial_deinit() even after a failure. */
bool trial_start(struct trial *trial, char *const *command, struct error *error);
/* The same in two halves, between which the caller may put files in the folder. */
bool trial_prepare(struct trial *trial, struct error *error);
bool trial_launch(struct trial *trial, char *const *command, struct error *error);
/* Returns whether the command has ended, as soon as it has or after `seconds`. */
bool trial_wait(struct trial *trial, double seconds);
/* Ends the command and every process that it started. They get no chance to save a checkpoint. */
void trial_stop(struct trial *trial);
/* Stops the trial and removes its folder. */
void trial_deinit(struct trial *trial);

/* The traces written so far. The caller passes the result to paths_free(). */
path_list trial_traces(const struct trial *trial);
/* The end of what the command has printed on both streams. The caller frees it. */
char *trial_output(const struct trial *trial);
/* Copies to standard error the last lines of that output, or the warnings that the tracer and the
 * simulated GPU put in it. Neither includes a line about the traces, which are temporary. */
void trial_relay_ending(const struct trial *trial, unsigned lines);
void trial_relay_warnings(const struct trial *trial);

/* `python` where that is on PATH, else `python3`. */
const char *trial_default_python(void);

/* The signal that has asked this process to end, or 0. From the first trial on, such a signal only
 * cuts trial_wait() short, so that the caller can clean up. */
int trial_interruption(void);
/* Ends this process by that signal, if there was one. */
void trial_honour_interruption(void);
