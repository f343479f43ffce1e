#include "preload/census/schedule.h"

#include <stdio.h>
#include <stdlib.h>

#include "preload/base/peek.h"
#include "preload/census/walk.h"
#include "preload/python/python.h"
#include "preload/record.h"
#include "preload/session.h"
#include "preload/symbols.h"

#define MILLISECOND UINT64_C(1000000)
#define LONGEST_CENSUS (1000 * MILLISECOND)
#define SHORTEST_CENSUS (50 * MILLISECOND)
/* Beyond its allowance, the census gets one part in so many of the run's time. */
#define PARTS_OF_THE_RUN 100

/* Each reason leaves some for those that are more pressing. */
static const uint64_t allowances[] = {
    [TRACE_CENSUS_GROWTH] = 1000 * MILLISECOND,
    [TRACE_CENSUS_STEP] = 1400 * MILLISECOND,
    [TRACE_CENSUS_EXIT] = 1900 * MILLISECOND,
    [TRACE_CENSUS_FAILURE] = 1900 * MILLISECOND,
};

enum trace_census census_wanted;

static census_taker *take;
static bool is_queued, has_given_up;
/* These are under the GIL. */
static bool is_taking, has_exit_call;
static uint64_t spent;

bool census_is_on(void)
{
    static enum {
        UNKNOWN,
        ON,
        OFF
    } setting;
    if (UNLIKELY(!ACQUIRE(setting)))
        PUBLISH(setting, strcmp(getenv("VRAMTRACE_HOLDERS") ?: "", "0") ? ON : OFF);
    return ACQUIRE(setting) == ON && !ACQUIRE(has_given_up);
}

static void give_up(const char *why)
{
    char note[200];
    snprintf(note, sizeof note, "Holders and models are not named: %s.", why);
    PUBLISH(has_given_up, true);
    record_note(note);
}

static uint64_t time_left(enum trace_census reason)
{
    uint64_t elapsed = clock_read().nanoseconds - session.start.nanoseconds;
    uint64_t allowed = allowances[reason] + elapsed / PARTS_OF_THE_RUN;
    uint64_t left = allowed > spent ? allowed - spent : 0;
    return left < LONGEST_CENSUS ? left : LONGEST_CENSUS;
}

static void want(enum trace_census reason)
{
    enum trace_census before = ACQUIRE(census_wanted);
    while (before < reason && !__atomic_compare_exchange_n(&census_wanted, &before, reason, true,
                                                           __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        continue;
}

static void take_at_exit(void)
{
    want(TRACE_CENSUS_EXIT);
    census_take_if_wanted();
}

void census_take_if_wanted(void)
{
    if (is_taking || this_thread.is_inside || !python_thread() ||
        python_api.PyInterpreterState_Get() != python_api.PyInterpreterState_Main())
        return;
    enum trace_census reason = __atomic_exchange_n(&census_wanted, 0, __ATOMIC_ACQ_REL);
    if (!reason || !tracing_is_on() || !ACQUIRE(session.device_end) || !census_is_on())
        return;
    UNDISTURBED();
    is_taking = true;
    has_exit_call = has_exit_call || python_call_at_exit(take_at_exit);
    uint64_t start = walk_clock(), left = time_left(reason);
    if (!peek_afresh())
        give_up("the system forbids process_vm_readv(), by which tensors are read safely");
    else if (left >= SHORTEST_CENSUS)
        take(reason, start + left);
    spent += walk_clock() - start;
    is_taking = false;
}

static int take_on_main_thread(void *unused)
{
    (void)unused;
    PUBLISH(is_queued, false);
    census_take_if_wanted();
    return 0;
}

COLD void census_ask(census_taker *taker, enum trace_census reason)
{
    if (!census_is_on() || !record_is_wanted() || !ACQUIRE(session.device_end))
        return;
    UNDISTURBED();
    if (python_attach() == PYTHON_ABSENT)
        return;
    static int (*add_pending_call)(int (*)(void *), void *);
    if (!ACQUIRE(add_pending_call))
        PUBLISH(add_pending_call, symbol_in("", "Py_AddPendingCall"));
    if (!python_objects_attach() || !ACQUIRE(add_pending_call)) {
        give_up("this build of Python cannot be walked safely");
        return;
    }
    if (python_interpreter.is_finalizing())
        return;
    PUBLISH(take, taker);
    want(reason);
    if (!__atomic_exchange_n(&is_queued, true, __ATOMIC_ACQ_REL) &&
        add_pending_call(take_on_main_thread, NULL) != 0)
        PUBLISH(is_queued, false);
}

bool census_is_free_for(census_taker *taker)
{
    census_taker *current = ACQUIRE(take);
    return !current || current == taker;
}

void census_forget_parent(void)
{
    census_wanted = 0;
    is_queued = is_taking = false;
    spent = 0;
}

/* Windows and levels both rise by a constant factor, so a run has few censuses however long it is.
 * A program that frees nothing is still building, and is looked at less often. */
#define WINDOW_PARTS 4
#define SHORTEST_WINDOW 16
#define LEVEL_PARTS 8
#define LEAST_RISE (1 << 20)

COLD void growth_watch_see_failure(struct growth_watch *watch)
{
    watch->floor = UINT64_MAX;
    watch->window_end = watch->count + SHORTEST_WINDOW;
    watch->last_floor = watch->last_level / 2;
    watch->has_freed = true;
}

COLD bool growth_watch_decide(struct growth_watch *watch, uint64_t level)
{
    bool is_due = false;
    if (watch->count > watch->window_end) {
        is_due = watch->floor > watch->last_floor && (watch->has_freed || !watch->last_floor);
        watch->last_floor = watch->floor;
        watch->floor = UINT64_MAX;
        watch->window_end = watch->count + watch->count / WINDOW_PARTS + SHORTEST_WINDOW;
    }
    if (level > watch->high) {
        is_due |= watch->has_freed || level / 2 >= watch->last_high;
        watch->high = level + level / LEVEL_PARTS + LEAST_RISE;
    }
    if (is_due) {
        watch->last_high = level;
        watch->has_freed = false;
    }
    return is_due;
}
