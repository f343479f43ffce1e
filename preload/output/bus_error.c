#include "preload/output/bus_error.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "preload/base/lock.h"
#include "preload/base/signals.h"
#include "preload/base/status.h"
#include "preload/format.h"

/* libc's other name for sigaction(), which leads past our own hook. */
int plain_sigaction(int number, const struct sigaction *action,
                    struct sigaction *old) __asm__("__sigaction");

static void *chunks[TRACE_STREAM_OF_DEVICE(TRACE_MAX_DEVICES)];
static size_t covered_size;
static pid_t catcher;    /* the process that has the handler installed */
static struct lock lock; /* taken with signals blocked */
static struct sigaction programs_action;

/* Puts plain memory in the chunk's place, so that the write can go on. */
static bool repair(const void *address)
{
    for (size_t i = 0; i < LENGTH_OF(chunks); i++) {
        void *chunk = ACQUIRE(chunks[i]);
        if (chunk && (uintptr_t)address - (uintptr_t)chunk < covered_size)
            return mmap(chunk, covered_size, PROT_READ | PROT_WRITE,
                        MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
    }
    return false;
}

static bool is_handler(sighandler_t handler)
{
    return handler != SIG_DFL && handler != SIG_IGN;
}

/* What the kernel would have done with the signal. Our handler gives way if that is to kill. */
static struct sigaction take_programs_action(bool is_fault)
{
    BUS_ERROR_UNCAUGHT();
    struct sigaction action = programs_action;
    if (action.sa_handler == SIG_IGN && is_fault)
        action.sa_handler = SIG_DFL;
    if (action.sa_handler == SIG_DFL)
        PUBLISH(catcher, 0);
    if (action.sa_handler == SIG_DFL ||
        (is_handler(action.sa_handler) && action.sa_flags & SA_RESETHAND)) {
        struct sigaction reset = action;
        reset.sa_handler = SIG_DFL;
        plain_sigaction(SIGBUS, &reset, NULL);
    }
    return action;
}

static void handle(int number, siginfo_t *info, void *context)
{
    int error_number = errno;
    bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
    if (is_fault && repair(info->si_addr)) {
        tracing_fail("the trace file was cut short, or its file system failed");
        errno = error_number;
        return;
    }
    struct sigaction action = take_programs_action(is_fault);
    errno = error_number;
    if (action.sa_handler == SIG_DFL && !is_fault) /* a fault happens again on return */
        raise(SIGBUS);
    else if (is_handler(action.sa_handler) && action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else if (is_handler(action.sa_handler))
        action.sa_handler(number);
}

static void install(void)
{
    struct sigaction action;
    if (plain_sigaction(SIGBUS, NULL, &action) || action.sa_sigaction == handle)
        return;
    programs_action = action;
    action.sa_flags &= ~SA_RESETHAND;
    action.sa_flags |= SA_SIGINFO | (is_handler(action.sa_handler) ? 0 : SA_RESTART);
    action.sa_sigaction = handle;
    plain_sigaction(SIGBUS, &action, NULL);
}

/* A handler that was set past the hooks stays in front, because it may pass signals on to ours. */
static bool uninstall(void)
{
    struct sigaction action;
    return !plain_sigaction(SIGBUS, NULL, &action) && action.sa_sigaction == handle &&
           !plain_sigaction(SIGBUS, &programs_action, NULL);
}

/* A vfork() child has its parent's memory but its own handlers, so it must change no variable. */
struct bus_error_pause bus_error_pause(void)
{
    struct bus_error_pause pause = {.is_catcher = ACQUIRE(catcher) == getpid()};
    pause.signals = signals_mask(UINT64_MAX);
    if (pause.is_catcher)
        lock_take(&lock);
    pause.was_installed = uninstall();
    return pause;
}

void bus_error_resume(const struct bus_error_pause *pause)
{
    if (pause->is_catcher) {
        if (pause->was_installed && catcher)
            install();
        lock_release(&lock);
    }
    signals_mask(pause->signals);
}

void bus_error_catch(size_t chunk_size)
{
    NO_SIGNALS();
    HOLD(&lock);
    covered_size = chunk_size;
    PUBLISH(catcher, getpid());
    install();
}

void bus_error_forget(void)
{
    uninstall();
    catcher = 0;
    lock = (struct lock){0};
    memset(chunks, 0, sizeof chunks);
}

void bus_error_cover(unsigned stream, void *chunk)
{
    PUBLISH(chunks[stream], chunk);
}
