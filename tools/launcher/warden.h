/* A process that stands between us and a command. It outlives us, however we end, for as long as it
 * takes to kill all that the command started and to remove its folder. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct warden {
    pid_t pid; /* 0 where there is none */
    int socket;
};

/* `become` runs in a new process with a session of its own, and does not return. False, with errno
 * set, on failure. */
bool warden_start(struct warden *warden, const char *folder,
                  void (*become)(const char *folder, char *const *command), char *const *command);
/* Waits for the command and all that it started to be gone, and gives its status as a shell would,
 * once. Gives -1 after `milliseconds`, or at a signal. */
int warden_wait(const struct warden *warden, int milliseconds);
/* Has them killed. warden_wait() tells when that is done. */
void warden_stop(const struct warden *warden);
/* Returns when the processes and the folder are gone. */
void warden_dismiss(struct warden *warden);
