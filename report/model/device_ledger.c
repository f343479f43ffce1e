#include "report/model/device_ledger.h"

/* Carries the last reading forward. Where that would overfill the device, the remainder or other
 * processes must have shrunk since. */
static void settle(struct device_ledger *ledger)
{
    struct device_parts *parts = &ledger->parts;
    parts->reading_is_fresh = false;
    if (!parts->has_reading)
        return;
    uint64_t known = parts->context + parts->owned;
    if (parts->unattributed < 0 && -(uint64_t)parts->unattributed > known)
        parts->unattributed = (int64_t)-known;
    uint64_t over = less_or_zero(parts_process(parts) + parts->other_processes, ledger->total);
    uint64_t from_others = MIN(over, parts->other_processes);
    parts->other_processes -= from_others;
    parts->unattributed = (int64_t)((uint64_t)parts->unattributed - (over - from_others));
    parts->free = ledger->total - parts_process(parts) - parts->other_processes;
}

static void add_up_contexts(struct device_ledger *ledger)
{
    struct device_parts *parts = &ledger->parts;
    parts->context = 0;
    parts->context_is_known = true;
    for (unsigned i = 0; i < ledger->contexts && i < MAX_CONTEXTS; i++) {
        parts->context += ledger->context_sizes[i];
        parts->context_is_known &= ledger->context_sizes[i] != 0;
    }
    settle(ledger);
}

static void see_reading(struct device_ledger *ledger, uint64_t free_bytes, uint64_t process_bytes)
{
    struct device_parts *parts = &ledger->parts;
    ledger->total = ledger->total ?: parts->context + parts->owned + free_bytes;
    uint64_t used = less_or_zero(ledger->total, free_bytes), known = parts->context + parts->owned;
    parts->context_is_known |= ledger->contexts == 0;
    parts->process_is_known = process_bytes != 0;
    if (parts->process_is_known) {
        parts->other_processes = less_or_zero(used, process_bytes);
        parts->others_are_known = true;
    } else if (parts->context_is_known) {
        uint64_t not_ours = less_or_zero(used, known);
        if (!parts->others_are_known || not_ours < parts->other_processes)
            parts->other_processes = not_ours;
        parts->others_are_known = true;
    }
    parts->unattributed = (int64_t)(less_or_zero(used, parts->other_processes) - known);
    parts->has_reading = true;
    settle(ledger);
    parts->reading_is_fresh = true;
}

static void change(struct device_ledger *ledger, uint64_t *part, uint64_t bytes)
{
    if (*part == bytes)
        return;
    *part = bytes;
    ledger->parts.owned = less_or_zero(ledger->reserved + ledger->libraries, ledger->asleep);
    settle(ledger);
}

void device_ledger_apply(struct device_ledger *ledger, const struct event *event)
{
    struct ledger allocator = {.reserved = ledger->reserved, .asleep = ledger->asleep};
    bool takes_room = takes_device_room(event->memory);
    if (event->kind == EVENT_CUDA_ALLOC && takes_room) {
        change(ledger, &ledger->libraries, ledger->libraries + event->bytes);
    } else if (event->kind == EVENT_CUDA_FREE && takes_room) {
        change(ledger, &ledger->libraries, less_or_zero(ledger->libraries, event->bytes));
    } else if (event->kind == EVENT_CONTEXT_CREATE) {
        if (ledger->contexts++ < MAX_CONTEXTS)
            ledger->context_sizes[ledger->contexts - 1] = event->bytes;
        add_up_contexts(ledger);
    } else if (event->kind == EVENT_CONTEXT_DESTROY) {
        /* The trace does not say which one ended, and they differ little in size. */
        ledger->contexts -= ledger->contexts > 0;
        add_up_contexts(ledger);
    } else if (event->kind == EVENT_DEVICE_MEMORY) {
        see_reading(ledger, event->bytes, event->address);
    } else if (takes_room || ledger->info->framework->name) {
        ledger_apply(&allocator, event);
        change(ledger, &ledger->reserved, allocator.reserved);
        change(ledger, &ledger->asleep, allocator.asleep);
    }
}

uint64_t device_ledger_outside(const struct device_ledger *ledger)
{
    const struct device_parts *parts = &ledger->parts;
    return less_or_zero(parts_process(parts) + parts->other_processes,
                        device_ledger_resident(ledger));
}
