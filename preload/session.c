#include "preload/session.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/base/shell.h"
#include "preload/base/size.h"
#include "preload/doubts.h"
#include "preload/facts.h"
#include "preload/output/epoch.h"
#include "preload/output/file.h"
#include "preload/python/python.h"
#include "preload/record.h"
#include "preload/stack/unwind.h"

THREAD_LOCAL struct thread_state this_thread;
struct session session;

static struct lifetime {
    struct lock lock;
    pid_t owner; /* 0 until the trace is open */
    uint32_t thread_count;
} lifetime;

static int exit_status = -1;

static void wait_for_writers(void)
{
    for (int i = 0; i < ACQUIRE(session.device_end); i++) {
        struct device *device = ACQUIRE(session.devices[i]);
        if (device) {
            HOLD(&device->lock);
        }
    }
}

void session_meet_thread(void)
{
    int error_number = errno;
    this_thread.errno_location = &errno;
    uint32_t number = __atomic_fetch_add(&lifetime.thread_count, 1, __ATOMIC_RELAXED);
    this_thread.number = number < TRACE_MAX_STREAMS ? number : TRACE_MAX_STREAMS - 1;
    if (python_attach() == PYTHON_SUPPORTED)
        python_guard_exit(wait_for_writers);
    errno = error_number;
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value && strcmp(value, "0") != 0;
}

/* The child of a vfork() has its parent's memory, and no trace. */
static bool has_trace(void)
{
    pid_t owner = ACQUIRE(lifetime.owner);
    return owner && owner == getpid();
}

void session_mark_end(int status)
{
    if (has_trace())
        file_mark(TRACE_EXITED, status);
}

void session_unmark_end(void)
{
    if (has_trace())
        file_mark(TRACE_RUNNING, -1);
}

void session_note_exit_status(int status)
{
    if (has_trace())
        exit_status = status & 0xff;
}

static void at_exit(int status, void *unused)
{
    (void)unused;
    session_note_exit_status(status);
}

static void mark_quick_exit(void)
{
    session_mark_end(exit_status);
}

static bool open_trace(void)
{
    session.start = clock_read();
    say_adopt_stream();
    if (!file_open())
        return false;
    PUBLISH(lifetime.owner, getpid());
    on_exit(at_exit, NULL);
    stack_checks = (struct stack_checks){.is_on = is_set("VRAMTRACE_CHECK_STACKS")};
    if (!definitions_open())
        return false;
    facts_start_writing();
    doubts_start_writing();
    return true;
}

struct device *session_add_device(int index)
{
    unwind_prepare();
    UNDISTURBED();
    HOLD(&lifetime.lock);
    if (session.devices[index])
        return session.devices[index];
    if (!tracing_is_on() || (!lifetime.owner && !open_trace()))
        return NULL;
    struct device *device = calloc(1, sizeof *device);
    if (!device) {
        tracing_fail_for_memory();
        return NULL;
    }
    device->index = index;
    device->clock.start = session.start;
    if (!events_init(&device->events, index)) {
        free(device);
        return NULL;
    }
    PUBLISH(session.devices[index], device);
    if (index >= session.device_end)
        PUBLISH(session.device_end, index + 1);
    return device;
}

bool session_visit_devices(int first, bool (*visit)(struct device *device, void *data), void *data)
{
    int end = ACQUIRE(session.device_end);
    for (int i = 0; i < end; i++) {
        ENTER_DEVICE(device, (i + (first > 0 ? first : 0)) % end, DEVICE_IF_USED);
        if (device && visit(device, data))
            return true;
    }
    return false;
}

static void say_farewell(uint64_t length)
{
    if (stack_checks.is_on)
        say("compared %" PRIu64 " cached stacks with unwound ones: %" PRIu64 " differed",
            stack_checks.compared, stack_checks.different);
    if (is_set("VRAMTRACE_QUIET"))
        return;
    char path[PATH_MAX] = "";
    append_shell_word(path, sizeof path, file_path());
    say("wrote a trace of %s. Read it with: vramtrace-report %s", SIZE(length), path);
}

/* Other threads may go on allocating, and are then not recorded. If a signal handler exits from
 * within the tracer, a lock is held, and the trace can only be marked. */
__attribute__((destructor)) static void close_trace(void)
{
    enum tracing before = __atomic_exchange_n(&tracing, TRACING_ENDED, __ATOMIC_SEQ_CST);
    if (this_thread.is_inside)
        session_mark_end(exit_status);
    if (this_thread.is_inside || !has_trace())
        return;
    UNDISTURBED();
    HOLD(&lifetime.lock);
    wait_for_writers();
    definitions_close();
    uint64_t length =
        file_close(before == TRACING_ON ? TRACE_EXITED : TRACE_ABANDONED, exit_status);
    if (length && before == TRACING_ON)
        say_farewell(length);
}

/* The child starts afresh. What the parent's other threads were changing is dropped, not freed. */
static void forget_parent(void)
{
    if (lifetime.owner) {
        file_forget();
        epochs_forget();
        definitions_forget();
        facts_stop_writing();
        doubts_stop_writing();
        session = (struct session){0};
    }
    FOR_EACH_FRAMEWORK_WITH (row, forget_parent)
        (*row)->forget_parent();
    lifetime = (struct lifetime){0};
    this_thread.starter = 0;
    if (!this_thread.is_inside)
        this_thread.errno_location = NULL;
}

__attribute__((constructor)) static void watch_process(void)
{
    at_quick_exit(mark_quick_exit); /* first, so as to run last */
    pthread_atfork(NULL, NULL, forget_parent);
}
