#include "preload/base/aside.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "preload/base/descriptor.h"
#include "preload/base/signals.h"

/* The caller sleeps until the thread ends, so the thread can go on down the caller's stack, past
 * this much room for the call itself. CLONE_UNTRACED keeps debuggers from taking it for a child. */
#define STACK_GAP 512
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK | CLONE_UNTRACED)

/* Valgrind aborts at such a thread, and ThreadSanitizer takes its descriptors for the program's. */
static bool is_under_checker;
__attribute__((weak)) void thread_sanitizer(void) __asm__("__tsan_init");

__attribute__((constructor(101))) static void look_for_checkers(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    is_under_checker = thread_sanitizer || (preloaded && strstr(preloaded, "vgpreload"));
}

struct job {
    aside_work *work;
    void *data;
    unsigned copied_descriptors;
};

static int start(void *data)
{
    const struct job *job = data;
    descriptors_unshare(job->copied_descriptors);
    job->work(job->data);
    return 0;
}

/* Its frame holds nothing, so all that is in use lies above the gap's end. */
static __attribute__((noinline)) bool run_in_thread(struct job *job, int flags)
{
    uintptr_t stack = ((uintptr_t)__builtin_frame_address(0) - STACK_GAP) & ~(uintptr_t)15;
    return !is_under_checker && clone(start, (void *)stack, flags, job) > 0;
}

static void run(struct job *job)
{
    int error_number = errno;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    {
        NO_SIGNALS();
        /* An older kernel copies the whole table, as for a fork. */
        if (!run_in_thread(job, THREAD_FLAGS | (descriptors_can_unshare() ? CLONE_FILES : 0)))
            job->work(job->data);
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = error_number;
}

void aside(aside_work *work, void *data)
{
    run(&(struct job){work, data, 0});
}

void aside_with_streams(aside_work *work, void *data)
{
    run(&(struct job){work, data, STDERR_FILENO + 1});
}
