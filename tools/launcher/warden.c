#include "tools/launcher/warden.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/base/memory.h"

#define WAIT_SLICE_MS 10
#define STATUS_KILLED (128 + SIGKILL)

static bool is_readable(int socket, int milliseconds)
{
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, milliseconds) > 0;
}

/* A process's name in /proc may hold spaces and brackets. */
static long parent_of(const char *pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%s/stat", pid);
    char text[512] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    ssize_t size = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    const char *name_end = size > 0 ? strrchr(text, ')') : NULL;
    return name_end ? strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* Kills and reaps our children, and returns how many there were. */
static size_t kill_children(void)
{
    DIR *processes = opendir("/proc");
    size_t count = 0;
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(entry->d_name) == getpid() && kill(pid, SIGKILL) == 0) {
            waitpid(pid, NULL, 0);
            count++;
        }
    }
    if (processes)
        closedir(processes);
    return count;
}

/* Until the command ends, or the other side speaks or dies. */
static uint8_t watch_command(pid_t command, int socket)
{
    while (!is_readable(socket, WAIT_SLICE_MS)) {
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == command)
                return (uint8_t)(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
    /* The whole group at once, lest a shell or a launcher act on the death of a part. */
    if (kill(-command, SIGKILL) != 0)
        kill(command, SIGKILL);
    return STATUS_KILLED;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

__attribute__((noreturn)) static void keep(int socket, const char *folder,
                                           void (*become)(const char *, char *const *),
                                           char *const *command)
{
    /* Out of reach of a kill that goes by our parent's group or name. */
    setsid();
    prctl(PR_SET_NAME, "trial-warden");
    /* Launchers put their workers in sessions of their own. As orphans they now come to us. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pid = fork();
    if (pid == 0) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        become(folder, command);
    }
    if (pid < 0)
        dprintf(STDERR_FILENO, "vramtrace: cannot start %s: %s\n", command[0], strerror(errno));
    uint8_t status = pid < 0 ? 126 : watch_command(pid, socket);
    while (kill_children() > 0)
        continue;
    send(socket, &status, 1, MSG_NOSIGNAL);
    while (TEMP_FAILURE_RETRY(read(socket, &status, 1)) > 0)
        continue;
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    _exit(0);
}

bool warden_start(struct warden *warden, const char *folder,
                  void (*become)(const char *folder, char *const *command), char *const *command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return false;
    signal(SIGCHLD, SIG_DFL);
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        keep(ends[1], folder, become, command);
    }
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    else
        *warden = (struct warden){pid, ends[0]};
    return pid > 0;
}

int warden_wait(const struct warden *warden, int milliseconds)
{
    uint8_t status;
    if (!is_readable(warden->socket, milliseconds))
        return -1;
    return read(warden->socket, &status, 1) == 1 ? status : STATUS_KILLED;
}

void warden_stop(const struct warden *warden)
{
    send(warden->socket, "", 1, MSG_NOSIGNAL);
}

void warden_dismiss(struct warden *warden)
{
    if (!warden->pid)
        return;
    /* Closing is not enough: later wardens have inherited this end. */
    shutdown(warden->socket, SHUT_WR);
    waitpid(warden->pid, NULL, 0);
    close(warden->socket);
    warden->pid = 0;
}
