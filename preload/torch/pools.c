#include "preload/torch/pools.h"

#include "preload/base/hash.h"
#include "preload/record.h"
#include "preload/torch/request.h"

/* A filter has no room for a value of ours, so each listener is a function of its own. A listener
 * keeps its `invoke` for good: a copy of the filter may outlive the pool's use. */
static struct listener {
    bool (*invoke)(const void *state, const void *stream);
    uint16_t pool;
    bool is_busy;
} listeners[64];

static struct lock lock;
static struct map pool_numbers;

static bool listen(const struct listener *listener, const void *state, const void *stream)
{
    bool consents = listener->invoke(state, stream);
    struct torch_request *request = torch_thread.request;
    if (consents && request && !request->pool)
        request->pool = ACQUIRE(listener->pool);
    return consents;
}

/* clang-format off */
#define EIGHT(each, row) each(row, 0) each(row, 1) each(row, 2) each(row, 3) \
                         each(row, 4) each(row, 5) each(row, 6) each(row, 7)
#define SIXTY_FOUR(each) EIGHT(each, 0) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) \
                         EIGHT(each, 4) EIGHT(each, 5) EIGHT(each, 6) EIGHT(each, 7)
/* clang-format on */
#define DEFINE_LISTENER(row, column)                                                               \
    static bool listen_##row##column(const void *state, const void *stream)                        \
    {                                                                                              \
        return listen(&listeners[8 * row + column], state, stream);                                \
    }
#define NAME_LISTENER(row, column) listen_##row##column,

SIXTY_FOUR(DEFINE_LISTENER)

static bool (*const listener_functions[])(const void *, const void *) = {SIXTY_FOUR(NAME_LISTENER)};

static uint16_t pool_number(struct pool_id id)
{
    uint64_t key = hash_key(hash_pair(id.first, id.second));
    const struct map_entry *entry = map_find(&pool_numbers, key);
    if (!entry && pool_numbers.count + 1 < TRACE_MAX_STREAMS)
        entry = map_add(&pool_numbers, key, pool_numbers.count + 1);
    return (uint16_t)(entry ? entry->value : TRACE_MAX_STREAMS - 1);
}

void pools_listen(struct pool_id id, struct pool_filter *filter)
{
    if (!filter->manager)
        return;
    UNDISTURBED();
    HOLD(&lock);
    for (size_t i = 0; i < LENGTH_OF(listeners); i++) {
        struct listener *listener = &listeners[i];
        if (!listener->invoke)
            listener->invoke = filter->invoke;
        if (!listener->is_busy && listener->invoke == filter->invoke) {
            PUBLISH(listener->pool, pool_number(id));
            listener->is_busy = true;
            filter->invoke = listener_functions[i];
            return;
        }
    }
    record_note("Too many memory pools were in use at once, so some blocks are listed in the "
                "default pool.");
}

void pools_end(struct pool_id id)
{
    UNDISTURBED();
    HOLD(&lock);
    uint16_t pool = pool_number(id);
    for (size_t i = 0; i < LENGTH_OF(listeners); i++) {
        if (listeners[i].is_busy && listeners[i].pool == pool) {
            listeners[i].is_busy = false;
            return;
        }
    }
}
