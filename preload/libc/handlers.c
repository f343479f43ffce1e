/* The program sets and sees its own handler of SIGBUS, and ours stays in front of it. */
#include <signal.h>

#include "preload/libc/next.h"
#include "preload/output/bus_error.h"

FIND_AT_LOAD(sigaction)
FIND_AT_LOAD(signal)
FIND_AT_LOAD(sysv_signal)

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    __typeof__(&sigaction) next = NEXT(sigaction);
    if (number != SIGBUS)
        return next(number, action, old);
    BUS_ERROR_UNCAUGHT();
    return next(number, action, old);
}

static sighandler_t set_handler(__typeof__(&signal) next, int number, sighandler_t handler)
{
    if (number != SIGBUS)
        return next(number, handler);
    BUS_ERROR_UNCAUGHT();
    return next(number, handler);
}

#define HANDLER_HOOK(name, like)                                                                   \
    EXPORT sighandler_t name(int number, sighandler_t handler)                                     \
    {                                                                                              \
        return set_handler(NEXT(like), number, handler);                                           \
    }

HANDLER_HOOK(signal, signal)
HANDLER_HOOK(bsd_signal, signal)
HANDLER_HOOK(sysv_signal, sysv_signal)
HANDLER_HOOK(__sysv_signal, sysv_signal) /* what signal() is in strict ISO C */
