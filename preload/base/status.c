#include "preload/base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "preload/base/aside.h"
#include "preload/base/descriptor.h"

#define PREFIX "vramtrace: "
#define LINE_SIZE 2048
#define PATIENCE_SECONDS 2

enum tracing tracing;

static void (*failure_listener)(void);
static struct file_id standard_error;
static pid_t loaded_in;

__attribute__((constructor(101))) static void note_standard_error(void)
{
    int error_number = errno;
    standard_error = descriptor_file(STDERR_FILENO);
    loaded_in = getpid();
    errno = error_number;
}

/* A file that Python opens is closed on exec, and a stream that was put in place is not. */
void say_adopt_stream(void)
{
    if (loaded_in != getpid() && fcntl(STDERR_FILENO, F_GETFD) == 0)
        note_standard_error();
}

/* A SIGPIPE or SIGXFSZ that this raises ends with its thread, unless that is the caller's. */
static void write_line(void *line)
{
    if (descriptor_is(STDERR_FILENO, standard_error) &&
        write(STDERR_FILENO, line, strlen(line)) < 0 && (errno == EPIPE || errno == EFBIG)) {
        uint64_t raised = UINT64_C(1) << ((errno == EPIPE ? SIGPIPE : SIGXFSZ) - 1);
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    }
}

/* No signal could end a write to a pipe that nobody reads. poll() is a cancellation point. */
static bool has_room_for_line(void)
{
    return syscall(SYS_ppoll, &(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1,
                   &(struct timespec){.tv_sec = PATIENCE_SECONDS}, NULL, 0) != 0;
}

static void say_with_ending(const char *ending, const char *format, va_list arguments)
{
    int error_number = errno;
    char line[LINE_SIZE] = PREFIX;
    vsnprintf(line + strlen(PREFIX), sizeof line - strlen(PREFIX) - strlen(ending), format,
              arguments);
    size_t length = strlen(line);
    snprintf(line + length, sizeof line - length, "%s", ending);
    if (descriptor_is(STDERR_FILENO, standard_error) && has_room_for_line())
        aside_with_streams(write_line, line);
    errno = error_number;
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_with_ending("\n", format, arguments);
    va_end(arguments);
}

void tracing_on_failure(void (*listener)(void))
{
    PUBLISH(failure_listener, listener);
}

bool tracing_fail(const char *format, ...)
{
    enum tracing expected = TRACING_ON;
    if (__atomic_compare_exchange_n(&tracing, &expected, TRACING_FAILED, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_RELAXED)) {
        void (*listener)(void) = ACQUIRE(failure_listener);
        if (listener)
            listener();
        va_list arguments;
        va_start(arguments, format);
        say_with_ending(". Tracing is off, and the program goes on.\n", format, arguments);
        va_end(arguments);
    }
    return false;
}

bool tracing_fail_for_memory(void)
{
    return tracing_fail("out of host memory");
}
