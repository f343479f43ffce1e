#include "report/analysis/usage/lifetimes.h"

/* An allocation waits this many others for its free. Later frees are noted in a walk before. */
#define QUEUE_LENGTH (UINT64_C(1) << 16)

struct late_free {
    uint64_t number; /* of its allocation */
    uint64_t time_ns;
    uint32_t step;
};

struct pairing {
    const struct totals *totals;
    uint64_t allocations;
    ARRAY(uint64_t) numbers; /* by slot: the allocation's, plus one; 0 where it is not listed */
    ARRAY(struct late_free) late;
    size_t late_used;
    struct lifetime *queue; /* NULL in the walk before */
    lifetime_consumer *consume;
    void *context;
};

static void hand_over(struct pairing *pairing, uint64_t number)
{
    struct lifetime *lifetime = &pairing->queue[number % QUEUE_LENGTH];
    if (pairing->late_used < pairing->late.count &&
        pairing->late.items[pairing->late_used].number == number) {
        const struct late_free *late = &pairing->late.items[pairing->late_used++];
        *lifetime = (struct lifetime){lifetime->allocation, true, late->step, late->time_ns};
    }
    pairing->consume(pairing->context, lifetime);
}

static void see_allocation(struct pairing *pairing, const struct event *event, bool listed)
{
    *ARRAY_AT(&pairing->numbers, event->slot) = listed ? ++pairing->allocations : 0;
    if (!listed || !pairing->queue)
        return;
    uint64_t number = pairing->allocations - 1;
    if (number >= QUEUE_LENGTH)
        hand_over(pairing, number - QUEUE_LENGTH);
    pairing->queue[number % QUEUE_LENGTH] = (struct lifetime){.allocation = *event};
}

static void see_free(struct pairing *pairing, const struct event *event)
{
    uint64_t number = *ARRAY_AT(&pairing->numbers, event->slot);
    if (!number--)
        return;
    bool queued = pairing->allocations - number <= QUEUE_LENGTH;
    if (queued && pairing->queue) {
        struct lifetime *lifetime = &pairing->queue[number % QUEUE_LENGTH];
        *lifetime = (struct lifetime){lifetime->allocation, true, event->step, event->time_ns};
    } else if (!queued && !pairing->queue) {
        *ARRAY_PUSH(&pairing->late) = (struct late_free){number, event->time_ns, event->step};
    }
}

static void pair(void *context, const struct event *events, size_t count, uint64_t first_index)
{
    struct pairing *pairing = context;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        if (event->kind == EVENT_ALLOC)
            see_allocation(pairing, event,
                           !(event->flags & EVENT_RESTORED) &&
                               totals_hold(pairing->totals, first_index + i));
        else if (event->kind == EVENT_FREE)
            see_free(pairing, event);
    }
}

COMPARATOR(by_number, struct late_free, COMPARE(a->number, b->number))

void lifetimes_walk(const struct model *model, lifetime_consumer *consume, void *context)
{
    struct pairing pairing = {.totals = &model->totals, .consume = consume, .context = context};
    if (model->totals.allocations > QUEUE_LENGTH) {
        model_walk(model, pair, &pairing);
        ARRAY_SORT(&pairing.late, by_number);
        pairing.allocations = 0;
    }
    pairing.queue = xcalloc(QUEUE_LENGTH, sizeof *pairing.queue);
    model_walk(model, pair, &pairing);
    uint64_t end = pairing.allocations;
    for (uint64_t number = less_or_zero(end, QUEUE_LENGTH); number < end; number++)
        hand_over(&pairing, number);
    free(pairing.queue);
    ARRAY_FREE(&pairing.numbers);
    ARRAY_FREE(&pairing.late);
}
