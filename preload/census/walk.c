#include "preload/census/walk.h"

#include <sys/mman.h>
#include <time.h>

#define WORK_BETWEEN_CLOCKS 4096
#define LARGE_LENGTH 20000
#define HUGE_LENGTH 500000
/* One result in a variable and one in a list are no pile. */
#define SHORTEST_PILE 2
#define LONGEST_CLAIM 64

#define NODES_SIZE (WALK_MOST_OBJECTS * sizeof(struct node))

uint64_t walk_clock(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

bool walk_may_go_on(struct walk *walk)
{
    if (++walk->work % WORK_BETWEEN_CLOCKS == 0 && walk_clock() > walk->deadline)
        walk->is_partial = true;
    return !walk->is_partial;
}

bool walk_begin(struct walk *walk, const struct walk_framework *framework, enum trace_census reason,
                uint64_t deadline)
{
    void *nodes = mmap(NULL, NODES_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (nodes == MAP_FAILED)
        return false;
    *walk = (struct walk){
        .framework = framework, .reason = reason, .nodes = nodes, .count = 1, .deadline = deadline};
    walk_add_roots(walk);
    return true;
}

void walk_end(struct walk *walk)
{
    munmap(walk->nodes, NODES_SIZE);
    map_deinit(&walk->numbers);
    map_deinit(&walk->types);
}

unsigned walk_classify(struct walk *walk, const char *object)
{
    uintptr_t type = (uintptr_t)python_type(object);
    const struct map_entry *entry =
        map_find(&walk->types, type)
            ?: map_add(&walk->types, type, walk->framework->classify(object));
    return entry ? entry->value : 0;
}

uint32_t walk_add(struct walk *walk, struct node node)
{
    bool is_numbered = node.kind != NODE_FRAME && !(node.flags & NODE_LATE);
    uint32_t number = is_numbered ? walk_find(walk, node.object) : 0;
    if (number)
        return number;
    number = walk->count;
    if (number == WALK_MOST_OBJECTS ||
        (is_numbered && !map_add(&walk->numbers, (uintptr_t)node.object, number))) {
        walk->is_partial = true;
        return 0;
    }
    node.owner = node.parent;
    walk->nodes[walk->count++] = node;
    __auto_type queue = &walk->queues[node.cost];
    *(queue->first ? &walk->nodes[queue->last].next : &queue->first) = number;
    queue->last = number;
    return number;
}

static enum walk_stage earliest_stage(const char *object)
{
    const char *type = python_type(object);
    if (type == python_api.PyTraceBack_Type || type == python_api.PyFrame_Type)
        return STAGE_TRACEBACKS;
    size_t length =
        python_is(object, PYTHON_LIST | PYTHON_TUPLE | PYTHON_DICT) ? python_size_of(object) : 0;
    return length > HUGE_LENGTH ? STAGE_HUGE : length > LARGE_LENGTH ? STAGE_LARGE : STAGE_USER;
}

uint32_t walk_add_object(struct walk *walk, const char *object, uint32_t parent, unsigned cost)
{
    uint32_t known = walk_find(walk, object);
    if (known || !python_is(object, PYTHON_COLLECTED | PYTHON_HEAP_TYPE))
        return known;
    unsigned flags = walk_classify(walk, object);
    if (!flags && !python_api.PyObject_GC_IsTracked(object))
        return 0;
    unsigned earliest = flags ? 0 : COST_OF(earliest_stage(object));
    return walk_add(walk, (struct node){.object = object,
                                        .parent = parent,
                                        .flags = (uint8_t)flags,
                                        .is_instance = python_is(object, PYTHON_HEAP_TYPE),
                                        .cost = (uint8_t)(cost > earliest ? cost : earliest)});
}

static uint32_t add_child(struct walk *walk, const char *object, uint32_t parent)
{
    unsigned cost = walk->nodes[walk->open].cost;
    return walk_add_object(walk, object, parent, cost + ((cost + 1) % COSTS_IN_STAGE != 0));
}

static bool claim(struct walk *walk, uint32_t owner, uint32_t node)
{
    uint32_t above = owner;
    for (int i = 0; i < LONGEST_CLAIM && above && above != node; i++)
        above = walk->nodes[above].owner;
    if (above || !node || walk->nodes[node].kind != NODE_OBJECT)
        return false;
    walk->nodes[node].owner = owner;
    return true;
}

/* The latest result is still in its variable, but it is the collection that will keep it. */
static bool is_latest_of_pile(const struct walk *walk, const struct node *node)
{
    const char *pile = walk->nodes[walk->open].object;
    if (walk->nodes[node->owner].kind == NODE_OBJECT || node->kind != NODE_OBJECT)
        return false;
    size_t length = python_length(pile);
    if (length < SHORTEST_PILE || python_is(pile, PYTHON_TUPLE))
        return false;
    return node->flags & NODE_TENSOR ||
           (python_is(node->object, PYTHON_TUPLE | PYTHON_DICT) &&
            python_item(pile, length - 1) == node->object &&
            python_type(python_item(pile, length - 2)) == python_type(node->object));
}

static int add_referent(const char *object, void *data)
{
    struct walk *walk = data;
    if (!walk_may_go_on(walk))
        return 1;
    if (!python_is(object, PYTHON_COLLECTED | PYTHON_HEAP_TYPE))
        return 0;
    /* A class is named by the variable that has it, and not by an instance. */
    if (python_is(object, PYTHON_CLASS) && walk->nodes[walk->open].cost < COST_OF(STAGE_LIBRARIES))
        return 0;
    uint32_t known = walk_find(walk, object);
    if (!known)
        add_child(walk, object, walk->open);
    else if (is_latest_of_pile(walk, &walk->nodes[known]))
        claim(walk, walk->open, known);
    return 0;
}

static bool add_variable(void *data, const char *name, const char *value)
{
    struct walk *walk = data;
    bool is_poor_name =
        *name == '_' || *name == '.' || !strcmp(name, "self") || !strcmp(name, "cls");
    if (is_poor_name == !!(walk->nodes[walk->open].flags & NODE_LATE))
        add_child(walk, value, walk->open);
    return !walk_may_go_on(walk);
}

static void add_parts(struct walk *walk, const char *dict)
{
    const char *key = NULL, *value = NULL;
    if (!python_is(dict, PYTHON_DICT) || !python_length(dict))
        return;
    uint32_t parts = add_child(walk, dict, walk->open);
    if (walk->nodes[parts].flags & NODE_PARTS || !claim(walk, walk->open, parts))
        return;
    walk->nodes[parts].flags |= NODE_PARTS;
    for (size_t position = 0; python_dict_next(dict, &position, &key, &value);) {
        uint32_t part = add_child(walk, value, parts);
        if (!(walk->nodes[part].flags & NODE_PART) && claim(walk, parts, part))
            walk->nodes[part].flags |= NODE_PART;
    }
}

static void open_node(struct walk *walk, uint32_t number)
{
    const struct node *node = &walk->nodes[walk->open = number];
    if (node->kind == NODE_FRAME) {
        python_frame_variables(node->object, add_variable, walk);
    } else if (node->kind == NODE_GLOBALS) {
        python_dict_names(node->object, add_variable, walk);
    } else {
        if (node->flags & NODE_MODULE)
            for (const char *const *name = walk->framework->parts; *name; name++)
                add_parts(walk, python_attribute(node->object, *name));
        python_traverse(node->object, add_referent, walk);
    }
}

void walk_open_all(struct walk *walk, unsigned cost)
{
    for (uint32_t *first = &walk->queues[cost].first; *first && walk_may_go_on(walk);) {
        uint32_t number = *first;
        *first = walk->nodes[number].next;
        open_node(walk, number);
    }
}

void walk_through(struct walk *walk, enum walk_stage stage)
{
    for (unsigned cost = 0; cost < COST_OF(stage + 1); cost++) {
        if (cost == COST_OF(STAGE_TRACEBACKS))
            walk_add_exceptions(walk);
        walk_open_all(walk, cost);
    }
}

void walk_each(struct walk *walk, const char *module, const char *class_name,
               void (*visit)(struct walk *walk, const char *object, void *data), void *data)
{
    struct map matches = {0};
    for (const struct node *node = walk->nodes + 1; node < walk->nodes + walk->count; node++) {
        if (!node->is_instance)
            continue;
        uintptr_t type = (uintptr_t)python_type(node->object);
        const struct map_entry *match =
            map_find(&matches, type)
                ?: map_add(&matches, type, python_derives_from(node->object, module, class_name));
        if (match && match->value)
            visit(walk, node->object, data);
    }
    map_deinit(&matches);
}
