/* Work that is done a slice at a time to save memory, and whose results are joined once. A loop
 * that brings in a new batch each round is no such thing: it needs more, the longer its data is. */
#include <string.h>

#include "report/analysis/findings/concatenation.h"
#include "report/analysis/findings/leak.h"

struct gathering {
    const struct leak *leak;
    uint64_t held, batches;
    uint32_t tick_of_batch;
    bool is_joined;
};

static void see_allocation(struct gathering *gathering, const struct context *context,
                           const struct event *event, uint64_t index)
{
    const struct growth *sum = &gathering->leak->sum;
    const struct origin *origin = origin_of(context->device->origins, event->stack);
    if (index >= sum->last_event) {
        bool is_whole = 2 * gathering->held > sum->bytes && 2 * event->bytes > gathering->held;
        gathering->is_joined |=
            is_whole && (is_concatenation(origin) || has_word(" stack ", origin->operator_name));
    }
    if (index >= sum->first_event && index <= sum->last_event && event->bucket == BUCKET_INPUT &&
        gathering->tick_of_batch != context->tick) {
        gathering->tick_of_batch = context->tick;
        gathering->batches++;
    }
}

static void consume(void *state, const struct context *context, const struct event *events,
                    size_t count)
{
    struct gathering *gathering = state;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &events[i];
        if (event->kind > EVENT_FREE)
            continue;
        if (gathering->leak->has_stack[event->stack])
            gathering->held += event->kind == EVENT_ALLOC ? event->bytes : -event->bytes;
        else if (event->kind == EVENT_ALLOC)
            see_allocation(gathering, context, event, context->first_index + i);
    }
}

bool leak_is_gathered_slices(const struct leak *leak, const struct context *context)
{
    const struct growth *sum = &leak->sum;
    if (sum->concatenated || sum->at_failure || leak->holds_graph ||
        !(sum->inferring || context->loopless))
        return false;
    struct gathering gathering = {.leak = leak};
    context_revisit(context, consume, &gathering);
    const struct listed_holder *holder = leak->found.holder;
    bool is_librarys =
        holder && holder->root == ROOT_LIBRARY && *holder->function && !strchr(holder->path, '.');
    return gathering.is_joined && (is_librarys || 2 * gathering.batches < sum->rises);
}
