#include "report/read/doubt.h"

#include <string.h>

static const int urgency[] = {
    [TRACE_NEEDS_MORE] = 2, [TRACE_NEEDS_EITHER] = 1, [TRACE_NEEDS_LESS] = 0};

void doubts_add(doubt_list *doubts, const char *file, uint32_t line, enum trace_direction direction,
                const char *what)
{
    ARRAY_FOREACH (old, doubts)
        if (old->line == line && !strcmp(old->file, file) && !strcmp(old->what, what))
            return;
    struct doubt *place = ARRAY_PUSH(doubts);
    for (; place > doubts->items && urgency[place[-1].direction] < urgency[direction]; place--)
        *place = place[-1];
    *place = (struct doubt){xstrdup(file), line, direction, xstrdup(what)};
}

void doubts_merge(doubt_list *doubts, const doubt_list *others)
{
    ARRAY_FOREACH (other, others)
        if (doubts->count < TRACE_MAX_DOUBTS)
            doubts_add(doubts, other->file, other->line, other->direction, other->what);
}

bool doubt_is_first_of_kind(const doubt_list *doubts, const struct doubt *doubt)
{
    const struct doubt *first = doubts->items;
    while (strcmp(first->what, doubt->what) != 0)
        first++;
    return first == doubt;
}

bool doubts_may_hide_need(const doubt_list *doubts)
{
    return doubts->count && doubts->items[0].direction != TRACE_NEEDS_LESS;
}

void doubts_free(doubt_list *doubts)
{
    ARRAY_FOREACH (doubt, doubts) {
        free(doubt->file);
        free(doubt->what);
    }
    ARRAY_FREE(doubts);
}
