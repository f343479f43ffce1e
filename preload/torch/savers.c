#include "preload/torch/savers.h"

#include <pthread.h>
#include <stdlib.h>

#include "preload/base/hash.h"
#include "preload/base/peek.h"
#include "preload/census/schedule.h"
#include "preload/output/key_frame.h"
#include "preload/torch/abi.h"
#include "preload/torch/state.h"

#define SCRATCH 2 /* keys are odd */
#define SPARE_NOTES 4096
#define MOST_EDGES 65536

/* The first members of torch::autograd::Node. */
struct node_head {
    uint64_t sequence, depth, flags, thread;
    pthread_mutex_t mutex;
    word first_edge, last_edge;
};

static struct {
    uint64_t (*next_sequence)(void), (*thread_number)(void);
    unsigned head_offset, edge_size;
    bool is_attached;
} library;

void savers_attach(void)
{
    if (!census_is_on())
        return;
    library.next_sequence = symbol_in("libtorch_cpu.", "_ZN2at15sequence_number4peekEv");
    library.thread_number = symbol_in("libtorch_cpu.", "_ZN2at14RecordFunction15currentThreadIdEv");
    bool has_shared_nodes = symbol_in(
        "libtorch_cpu.", "_ZNK5torch8autograd13SavedVariable6unpackESt10shared_ptrINS0_4NodeEE");
    library.head_offset = library.edge_size = (has_shared_nodes ? 3 : 2) * sizeof(word);
    PUBLISH(library.is_attached, true);
}

/* Each thread numbers its nodes by itself. */
static uint32_t key_of(uint64_t thread, uint64_t sequence)
{
    return (uint32_t)hash_key(hash_pair(thread, sequence));
}

/* False for an address where no block is live. */
static bool find_serial(const struct device *device, uint64_t address, uint32_t *serial)
{
    const struct event_writer *writer = &device->events;
    const struct map_entry *place = map_find(&writer->places, place_key(SPACE_TORCH, address));
    if (!place || place_state(place) != PLACE_LIVE)
        return false;
    *serial = (uint32_t)writer->serials[place->value];
    return true;
}

static COLD void drop_dead_notes(const struct device *device, struct map *notes)
{
    struct map old = *notes;
    *notes = (struct map){0};
    MAP_FOREACH (note, &old) {
        uint32_t serial = 0;
        struct map_entry *kept = find_serial(device, note->key, &serial) && serial == note->extra
                                     ? map_add(notes, note->key, 0)
                                     : NULL;
        if (kept)
            *kept = *note;
    }
    map_deinit(&old);
}

static void note(struct device *device, uint64_t address, uint32_t key)
{
    struct map *notes = &torch_devices[device->index].savers;
    uint32_t serial = 0;
    if (!find_serial(device, address, &serial))
        return;
    if (UNLIKELY(notes->count > 2 * device->events.places.count + SPARE_NOTES))
        drop_dead_notes(device, notes);
    struct map_entry *entry = map_find(notes, address) ?: map_add(notes, address, 0);
    if (entry)
        *entry = (struct map_entry){address, key, serial};
}

void savers_note_saved(struct device *device, uint64_t address)
{
    if (ACQUIRE(library.is_attached) && library.next_sequence && library.thread_number)
        note(device, address, key_of(library.thread_number(), library.next_sequence() - 1));
}

COLD void savers_note_scratch(struct device *device, uint64_t address)
{
    if (ACQUIRE(library.is_attached))
        note(device, address, SCRATCH);
}

static bool describe_blocks(struct device *device, void *data)
{
    struct census *census = data;
    for (struct census_block *block = census->blocks; block < census->blocks + census->block_count;
         block++) {
        const struct map_entry *entry =
            block->device == device->index
                ? map_find(&torch_devices[device->index].savers, block->address)
                : NULL;
        if (entry && entry->extra == (uint32_t)block->serial) {
            block->is_scratch = entry->value == SCRATCH;
            block->saver = block->is_scratch ? 0 : entry->value;
        }
    }
    return false;
}

void savers_describe_blocks(struct census *census)
{
    session_visit_devices(0, describe_blocks, census);
}

uint64_t graph_age(uintptr_t grad_fn)
{
    return grad_fn ? peek_word(grad_fn + library.head_offset) : 0;
}

struct search {
    struct walk *walk;
    struct map wanted; /* by key: the tensor that reaches it, or 0 */
    struct map seen;
    word *stack;
    size_t depth, capacity, missing;
};

static void push(struct search *search, word node)
{
    if (!node || map_find(&search->seen, node))
        return;
    if (search->depth == search->capacity) {
        word *stack = reallocarray(search->stack, 2 * search->capacity + 256, sizeof *stack);
        if (stack) {
            search->stack = stack;
            search->capacity = 2 * search->capacity + 256;
        }
    }
    if (search->depth < search->capacity && search->seen.count < WALK_MOST_OBJECTS / 2 &&
        map_add(&search->seen, node, 0))
        search->stack[search->depth++] = node;
    else
        search->walk->is_partial = true;
}

static void search_graph(struct search *search, const struct census_tensor *root)
{
    push(search, root->graph);
    while (search->depth && search->missing && walk_may_go_on(search->walk)) {
        struct node_head head;
        peek(search->stack[--search->depth] + library.head_offset, &head, sizeof head);
        struct map_entry *wanted = map_find(&search->wanted, key_of(head.thread, head.sequence));
        if (wanted && !wanted->value) {
            wanted->value = root->node;
            search->missing--;
        }
        word size = head.last_edge - head.first_edge;
        if (size % library.edge_size == 0 && size / library.edge_size <= MOST_EDGES)
            for (word edge = 0; edge < size && walk_may_go_on(search->walk);
                 edge += library.edge_size)
                push(search, peek_word(head.first_edge + edge));
    }
}

static int compare_ages(const void *left, const void *right)
{
    const struct census_tensor *a = left, *b = right;
    return (a->age > b->age) - (a->age < b->age) ?: (a->bytes > b->bytes) - (a->bytes < b->bytes) ?: (a->node > b->node) - (a->node < b->node);
}

/* The oldest tensor goes first, so a carried state gets its history and the loss only the rest.
 * Of one operator's results, the state is smaller than the sequence. */
void savers_claim(struct census *census, size_t first_tensor)
{
    struct search search = {.walk = &census->walk};
    struct census_block *end = census->blocks + census->block_count;
    for (const struct census_block *block = census->blocks; block < end; block++)
        if (block->saver && block->claim < CLAIM_GRAPH && !map_find(&search.wanted, block->saver))
            search.missing += map_add(&search.wanted, block->saver, 0) != NULL;
    if (search.missing && first_tensor < census->tensor_count)
        qsort(census->tensors + first_tensor, census->tensor_count - first_tensor,
              sizeof *census->tensors, compare_ages);
    /* What native code keeps goes last: that may be the graph itself. */
    for (int is_native = 0; is_native <= 1; is_native++)
        for (size_t i = first_tensor; i < census->tensor_count && search.missing; i++)
            if ((census->walk.nodes[census->tensors[i].node].root == TRACE_ROOT_NATIVE) ==
                is_native)
                search_graph(&search, &census->tensors[i]);
    for (struct census_block *block = census->blocks; block < end; block++) {
        const struct map_entry *found = block->saver && block->claim < CLAIM_GRAPH
                                            ? map_find(&search.wanted, block->saver)
                                            : NULL;
        if (found && found->value) {
            block->claim = CLAIM_GRAPH;
            block->tensor = found->value;
        }
    }
    map_deinit(&search.wanted);
    map_deinit(&search.seen);
    free(search.stack);
}
