/* Objects that the collector tracks and no variable leads to. As in the collector, one with more
 * references than the others account for is held from outside: by a running expression or by native
 * code. What none of those leads to is garbage. */
#include "preload/census/walk.h"

#define GENERATIONS 3

/* Each generation is a ring of headers. */
#define FOR_EACH_TRACKED(object, generations)                                                      \
    for (const char *ring_ = (generations);                                                        \
         ring_ < (generations) + (size_t)GENERATIONS * PYTHON_GC_GENERATION_SIZE;                  \
         ring_ += PYTHON_GC_GENERATION_SIZE)                                                       \
        for (const char *(object) = reference_at(ring_, 0) + PYTHON_GC_HEAD_SIZE;                  \
             (object) != ring_ + PYTHON_GC_HEAD_SIZE && walk_may_go_on(walk);                      \
             (object) = reference_at((object)-PYTHON_GC_HEAD_SIZE, 0) + PYTHON_GC_HEAD_SIZE)

struct strays {
    struct walk *walk;
    struct map references; /* those that no other stray accounts for */
};

static uint32_t reference_count(const char *object)
{
    return (uint32_t)int_at(object, 0);
}

static int account_for(const char *object, void *data)
{
    struct strays *strays = data;
    struct map_entry *entry = object ? map_find(&strays->references, (uintptr_t)object) : NULL;
    if (entry && entry->value)
        entry->value--;
    return !walk_may_go_on(strays->walk);
}

static void add_stray(struct walk *walk, const char *object, uint32_t frame, enum trace_root root)
{
    uint32_t number =
        walk_find(walk, object) ? 0 : walk_add_object(walk, object, frame, COST_OF(STAGE_STRAYS));
    if (number)
        walk->nodes[number].root = root;
}

static void add_unnamed_values(const struct strays *strays)
{
    struct walk *walk = strays->walk;
    for (uint32_t frame = 1; frame < walk->count; frame++) {
        size_t words = 0;
        const char *stack = walk->nodes[frame].flags & NODE_RUNNING
                                ? python_frame_stack(walk->nodes[frame].object, &words)
                                : NULL;
        for (size_t i = 0; i < words; i++) {
            const char *value = reference_at(stack, i * sizeof(void *));
            const struct map_entry *entry =
                value ? map_find(&strays->references, (uintptr_t)value) : NULL;
            if (entry && entry->value)
                add_stray(walk, value, frame, TRACE_ROOT_NONE);
        }
    }
}

static void add_strays(struct strays *strays)
{
    struct walk *walk = strays->walk;
    MAP_FOREACH (entry, &strays->references)
        if (walk_may_go_on(walk))
            python_traverse((const char *)entry->key, account_for, strays);
    if (walk->is_partial)
        return;
    add_unnamed_values(strays);
    walk_through(walk, STAGE_STRAYS);
    MAP_FOREACH (entry, &strays->references)
        if (entry->value)
            add_stray(walk, (const char *)entry->key, 0, TRACE_ROOT_NATIVE);
    walk_through(walk, STAGE_STRAYS);
}

/* An instance of a class says more than a dict or a cell, and the older is more likely the whole.
 */
static void add_garbage(struct walk *walk, const char *generations, bool takes_any)
{
    FOR_EACH_TRACKED(object, generations)
    {
        if (walk_find(walk, object) || !reference_count(object) ||
            (!takes_any &&
             (!python_is(object, PYTHON_HEAP_TYPE) || walk_classify(walk, object) & NODE_TENSOR ||
              python_is_collection(object))))
            continue;
        add_stray(walk, object, 0, TRACE_ROOT_CYCLE);
        for (unsigned cost = COST_OF(STAGE_STRAYS); cost < COST_OF(STAGE_COUNT); cost++)
            walk_open_all(walk, cost);
    }
}

void walk_strays(struct walk *walk, bool (*is_wanted)(const char *tensor, void *data), void *data)
{
    const char *generations = python_idle_generations();
    if (!generations) {
        walk->is_partial = true;
        return;
    }
    struct strays strays = {.walk = walk};
    bool has_wanted = false;
    FOR_EACH_TRACKED(object, generations)
    {
        if (walk_find(walk, object) || !reference_count(object))
            continue;
        walk->is_partial |=
            walk->count + strays.references.count >= WALK_MOST_OBJECTS ||
            !map_add(&strays.references, (uintptr_t)object, reference_count(object));
        has_wanted =
            has_wanted || (walk_classify(walk, object) & NODE_TENSOR && is_wanted(object, data));
    }
    if (has_wanted) {
        add_strays(&strays);
        add_garbage(walk, generations, false);
        add_garbage(walk, generations, true);
    }
    map_deinit(&strays.references);
}
