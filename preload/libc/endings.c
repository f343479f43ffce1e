/* A process that leaves by one of these ends in order, though no destructor runs. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/libc/next.h"
#include "preload/session.h"

FIND_AT_LOAD(_exit)
FIND_AT_LOAD(quick_exit)
FIND_AT_LOAD(execv)
FIND_AT_LOAD(execve)
FIND_AT_LOAD(execvp)
FIND_AT_LOAD(execvpe)
FIND_AT_LOAD(fexecve)

EXPORT void _exit(int status)
{
    session_mark_end(status & 0xff);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

EXPORT void quick_exit(int status)
{
    session_note_exit_status(status);
    NEXT(quick_exit)(status);
    __builtin_unreachable();
}

/* A call of exec that returns has failed, and the run goes on. */
#define REPLACING_PROGRAM(call) (session_mark_end(-1), (call), session_unmark_end(), -1)

EXPORT int execv(const char *path, char *const words[])
{
    return REPLACING_PROGRAM(NEXT(execv)(path, words));
}

EXPORT int execve(const char *path, char *const words[], char *const variables[])
{
    return REPLACING_PROGRAM(NEXT(execve)(path, words, variables));
}

EXPORT int execvp(const char *name, char *const words[])
{
    return REPLACING_PROGRAM(NEXT(execvp)(name, words));
}

EXPORT int execvpe(const char *name, char *const words[], char *const variables[])
{
    return REPLACING_PROGRAM(NEXT(execvpe)(name, words, variables));
}

EXPORT int fexecve(int descriptor, char *const words[], char *const variables[])
{
    return REPLACING_PROGRAM(NEXT(fexecve)(descriptor, words, variables));
}

/* glibc has it only since 2.34. */
EXPORT int execveat(int folder, const char *path, char *const words[], char *const variables[],
                    int flags)
{
    return REPLACING_PROGRAM(syscall(SYS_execveat, folder, path, words, variables, flags));
}

enum list_form {
    EXECL,
    EXECLE,
    EXECLP
};

static int exec_list(enum list_form form, const char *path, const char *first, va_list rest)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *words[count];
    words[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        words[i] = va_arg(rest, char *);
    if (form == EXECLP)
        return REPLACING_PROGRAM(NEXT(execvp)(path, words));
    char **variables = form == EXECLE ? va_arg(rest, char **) : environ;
    return REPLACING_PROGRAM(NEXT(execve)(path, words, variables));
}

#define LIST_HOOK(name, form)                                                                      \
    EXPORT int name(const char *path, const char *first, ...)                                      \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(form, path, first, rest);                                           \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_HOOK(execl, EXECL)
LIST_HOOK(execle, EXECLE)
LIST_HOOK(execlp, EXECLP)
