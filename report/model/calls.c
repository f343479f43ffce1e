#include "report/model/calls.h"

static struct callee_facts *facts_of(struct calls *calls, callee key)
{
    return ARRAY_AT(&calls->facts, intern(&calls->ids, &key, sizeof key).id);
}

bool calls_begin(struct calls *calls, callee opener, bool may_train)
{
    bool continues = calls->is_open && opener && may_train == calls->may_train &&
                     facts_of(calls, opener)->pass != calls->passes;
    calls->passes += !continues;
    calls->is_open = opener;
    calls->may_train = may_train;
    calls->opener = opener;
    calls->worker = 0;
    calls->used_weights = false;
    if (!continues)
        calls_count_in(calls, opener);
    return continues;
}

void calls_count_in(struct calls *calls, callee part)
{
    facts_of(calls, part)->pass = calls->passes;
}

void calls_see_work(struct calls *calls, callee worker, uint32_t round, bool uses_weights)
{
    if (uses_weights && !calls->used_weights)
        calls_count_in(calls, calls->opener);
    calls->used_weights |= uses_weights;
    if (worker != calls->worker)
        count_round(&facts_of(calls, worker)->worked, round);
    calls->worker = worker;
}

struct attendance calls_attendance(const struct calls *calls, uint32_t module)
{
    callee key = module;
    uint32_t id = 0;
    return module && intern_find(&calls->ids, &key, sizeof key, &id) ? calls->facts.items[id].worked
                                                                     : (struct attendance){0};
}

void calls_deinit(struct calls *calls)
{
    intern_deinit(&calls->ids);
    ARRAY_FREE(&calls->facts);
}
