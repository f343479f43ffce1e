#include "preload/tensorflow/nodes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "preload/base/hash.h"
#include "preload/base/lock.h"

/* A program that traces without end starts again here. */
#define MOST_NODES (1 << 19)

enum key_kind {
    KEY_NODE,
    KEY_SCOPE,
    KEY_FUNCTION,
    KEY_STACK,
};

/* Nodes are numbered from 1. */
static struct nodes {
    struct lock lock;
    struct map numbers; /* the latest node of each name and scope, and each function's horizon */
    struct entry {
        struct node node;
        uint32_t earlier[KEY_SCOPE + 1]; /* of the same name, and in the same scope */
    } * entries;
    uint32_t count, capacity;
} nodes;

void nodes_forget_parent(void)
{
    nodes = (struct nodes){0};
}

static uint64_t key_of(enum key_kind kind, const char *text, size_t length)
{
    return hash_key(hash_text(kind, text, length));
}

/* Returns the value that it replaces, or 0. */
static uint32_t replace(uint64_t key, uint32_t value)
{
    struct map_entry *entry = map_find(&nodes.numbers, key) ?: map_add(&nodes.numbers, key, 0);
    uint32_t old = entry ? entry->value : 0;
    if (entry)
        entry->value = value;
    return old;
}

static size_t scope_length(const char *name, size_t length)
{
    const char *slash = memrchr(name, '/', length);
    return slash ? (size_t)(slash - name) : 0;
}

static bool make_room(void)
{
    if (nodes.count == MOST_NODES) {
        map_deinit(&nodes.numbers);
        nodes.count = 0;
    }
    if (nodes.count < nodes.capacity)
        return true;
    uint32_t capacity = 2 * nodes.capacity ?: 1024;
    struct entry *entries = reallocarray(nodes.entries, capacity, sizeof *entries);
    if (entries) {
        nodes.entries = entries;
        nodes.capacity = capacity;
    }
    return entries;
}

bool nodes_add(const char *name, const struct node *node)
{
    HOLD(&nodes.lock);
    if (!make_room())
        return false;
    size_t length = strlen(name);
    struct entry *entry = &nodes.entries[nodes.count++];
    entry->node = *node;
    entry->earlier[KEY_NODE] = replace(key_of(KEY_NODE, name, length), nodes.count);
    entry->earlier[KEY_SCOPE] =
        replace(key_of(KEY_SCOPE, name, scope_length(name, length)), nodes.count);
    return !replace(hash_key(hash_pair(KEY_STACK, node->place.stack)), 1);
}

uint32_t nodes_horizon(const char *function)
{
    uint64_t key = key_of(KEY_FUNCTION, function, strlen(function));
    HOLD(&nodes.lock);
    const struct map_entry *known = map_find(&nodes.numbers, key);
    if (known)
        return known->value;
    replace(key, nodes.count);
    return nodes.count;
}

static const struct node *latest(enum key_kind kind, const char *text, size_t length,
                                 uint32_t horizon)
{
    const struct map_entry *known = map_find(&nodes.numbers, key_of(kind, text, length));
    uint32_t number = known && nodes.entries ? known->value : 0;
    while (number > horizon)
        number = nodes.entries[number - 1].earlier[kind];
    return number ? &nodes.entries[number - 1].node : NULL;
}

/* Inlining puts the names of calls and loops in front. A gradient's name ends in that of the node
 * that it differentiates, and must not be taken for it. */
static const struct node *latest_inlined(enum key_kind kind, const char *text, size_t length,
                                         uint32_t horizon)
{
    static const char gradient[] = "gradient";
    const char *end = text + length;
    for (const char *at = text; at < end;) {
        const struct node *node = latest(kind, at, (size_t)(end - at), horizon);
        const char *slash = memchr(at, '/', (size_t)(end - at));
        if (node || !slash ||
            ((size_t)(slash - at) >= strlen(gradient) && !memcmp(at, gradient, strlen(gradient))))
            return node;
        at = slash + 1;
    }
    return NULL;
}

/* "conv/Conv2D-0-TransposeNHWCToNCHW-LayoutOptimizer" was added for "conv/Conv2D". */
static size_t length_before_layout(const char *name, size_t length)
{
    for (size_t i = scope_length(name, length); i + 1 < length; i++)
        if (name[i] == '-' && isdigit((unsigned char)name[i + 1]))
            return i;
    return length;
}

bool nodes_find(const char *name, size_t length, uint32_t horizon, struct node *node)
{
    HOLD(&nodes.lock);
    const struct node *found = latest_inlined(KEY_NODE, name, length, horizon);
    if (found) {
        *node = *found;
        return true;
    }
    found = latest_inlined(KEY_NODE, name, length_before_layout(name, length), horizon);
    while (!found && (length = scope_length(name, length)))
        found = latest_inlined(KEY_SCOPE, name, length, horizon);
    if (found)
        *node = (struct node){.place = found->place};
    return found;
}
