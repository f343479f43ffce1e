#include "report/model/peak_inventory.h"

#include "report/model/read_ahead.h"

/* The inventories on either side of the peak, and the bytes of weights that each has right. */
struct contest {
    const struct inventory *sides[2];
    struct intern_table addresses[2];
    uint64_t bytes[2];
    ARRAY(uint8_t) listed; /* by slot: a bit for each side that counts the block */
};

static size_t count_weights(const struct inventory *inventory)
{
    return inventory->optimizers.count ? inventory->optimizers.items[0].first_tensor
                                       : inventory->tensors.count;
}

static bool has_state(const struct inventory *inventory)
{
    return count_weights(inventory) < inventory->tensors.count;
}

static bool have_same_weights(const struct inventory *one, const struct inventory *other)
{
    if (count_weights(one) != count_weights(other))
        return false;
    for (size_t i = 0; i < count_weights(one); i++) {
        const struct listed_tensor *a = &one->tensors.items[i], *b = &other->tensors.items[i];
        if (a->address != b->address || a->shape != b->shape ||
            one->modules.items[a->module].number != other->modules.items[b->module].number)
            return false;
    }
    return true;
}

static void count_event(struct contest *contest, const struct event *event, bool is_past_peak)
{
    if (event->kind != EVENT_ALLOC && event->kind != EVENT_FREE)
        return;
    uint8_t *listed = ARRAY_AT(&contest->listed, event->slot);
    for (int side = 0; side < 2; side++) {
        const struct inventory *inventory = contest->sides[side];
        uint32_t id = 0;
        if (event->kind == EVENT_FREE) {
            if (*listed >> side & 1 &&
                (!is_past_peak || !inventory_saw(inventory, 0, event->time_ns)))
                contest->bytes[side] -= event->bytes;
        } else if (!is_past_peak && inventory_saw(inventory, birth_of(event), UINT64_MAX) &&
                   intern_find(&contest->addresses[side], &event->address, sizeof event->address,
                               &id)) {
            *listed |= 1 << side;
            contest->bytes[side] += event->bytes;
        }
    }
    if (event->kind == EVENT_FREE)
        *listed = 0;
}

static const struct inventory *hold_contest(struct source *source, size_t device,
                                            const struct peak *peak, struct contest contest)
{
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < count_weights(contest.sides[side]); i++)
            intern(&contest.addresses[side], &contest.sides[side]->tensors.items[i].address,
                   sizeof(uint64_t));
    void *reading = source->format->start(source, device);
    struct event events[BATCH_EVENTS];
    uint64_t index = 0;
    for (size_t count = 0; (count = source->format->next(reading, events, BATCH_EVENTS)) &&
                           events[0].time_ns <= contest.sides[1]->time_ns;)
        for (size_t i = 0; i < count; i++)
            count_event(&contest, &events[i], index++ > peak->event);
    source->format->stop(reading);
    for (int side = 0; side < 2; side++)
        intern_deinit(&contest.addresses[side]);
    ARRAY_FREE(&contest.listed);
    return contest.sides[contest.bytes[1] >= contest.bytes[0]];
}

static uint64_t count_trained(const struct inventory *inventory)
{
    uint64_t trained = 0;
    ARRAY_FOREACH (model, &inventory->models)
        trained += model->trained;
    return trained;
}

const struct inventory *peak_inventory(struct source *source, size_t device,
                                       const struct peak *peak)
{
    if (!source->inventories.count)
        return NULL;
    const struct inventory *first = source->inventories.items;
    const struct inventory *last = first + source->inventories.count - 1, *chosen = first;
    while (chosen < last && chosen[1].time_ns < peak->time_ns)
        chosen++;
    if (chosen < last && chosen->time_ns < peak->time_ns && !have_same_weights(chosen, chosen + 1))
        chosen =
            hold_contest(source, device, peak, (struct contest){.sides = {chosen, chosen + 1}});
    /* Weights that were unfrozen between the two are what raised the peak. */
    if (chosen < last && chosen->time_ns < peak->time_ns && have_same_weights(chosen, chosen + 1) &&
        count_trained(chosen + 1) > count_trained(chosen))
        chosen++;
    /* A later one of the same models knows the optimizer, and has the names that the user gave them
     * in place of those of the code that built them. */
    while (chosen < last && !has_state(chosen) && have_same_weights(chosen, chosen + 1))
        chosen++;
    return chosen;
}
