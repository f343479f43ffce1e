/* A hook that appends to a list is not on the way to that list, yet it is the cause. */
#include "preload/census/holders.h"

/* A profiler and a debugger may each have put one there. */
#define MOST_HOOKS_BY_DESIGN 2
#define MOST_WRAPPERS 4

/* Through bound methods, partial() and callable objects. */
static struct hook unwrap(const char *callable)
{
    struct hook hook = {0};
    for (int i = 0; i < MOST_WRAPPERS && callable && !hook.function; i++) {
        if (python_type(callable) == python_api.PyFunction_Type)
            hook.function = callable;
        else if (python_is_a(callable, "partial"))
            hook.arguments = python_attribute(callable, "args");
        callable = python_attribute(callable, "__func__")
                       ?: python_attribute(callable, "func")
                       ?: python_attribute(callable, "hook")
                       ?: python_class_attribute(callable, "__call__");
    }
    return hook;
}

static void add_hook(struct hooks *hooks, struct hook hook)
{
    const char *code = hook.function ? python_api.PyFunction_GetCode(hook.function) : NULL;
    if (!code || hooks->count == LENGTH_OF(hooks->hooks) ||
        python_is_library_file(python_code_file(code)))
        return;
    for (size_t i = 0; i < hooks->count; i++)
        if (python_api.PyFunction_GetCode(hooks->hooks[i].function) == code)
            return;
    hooks->hooks[hooks->count++] = hook;
}

static void add_table(const struct walk *walk, struct hooks *hooks, const char *dict)
{
    uint32_t table = python_length(dict) ? walk_find(walk, dict) : 0;
    if (python_length(dict) > MOST_HOOKS_BY_DESIGN && table &&
        hooks->crowded_count < LENGTH_OF(hooks->crowded))
        hooks->crowded[hooks->crowded_count++] = table;
    const char *key = NULL, *value = NULL;
    for (size_t position = 0; table && position < LENGTH_OF(hooks->hooks) &&
                              python_dict_next(dict, &position, &key, &value);) {
        struct hook hook = unwrap(value);
        hook.table = table;
        add_hook(hooks, hook);
    }
}

void hooks_find(const struct walk *walk, struct hooks *hooks)
{
    hooks->count = hooks->crowded_count = 0;
    for (const struct node *node = walk->nodes + 1; node < walk->nodes + walk->count; node++)
        for (const char *const *name = walk->framework->hooks; node->flags & NODE_MODULE && *name;
             name++)
            add_table(walk, hooks, python_attribute(node->object, *name));
}

static bool is_value(void *wanted, const char *name, const char *value)
{
    (void)name;
    return value == wanted;
}

static bool has_item(const char *tuple, const char *object)
{
    for (size_t i = 0; i < python_length(tuple); i++)
        if (python_item(tuple, i) == object)
            return true;
    return false;
}

static bool is_given(const struct hook *hook, const char *object)
{
    return python_is_collection(object) &&
           (python_closure_variables(hook->function, is_value, (void *)object) ||
            has_item(python_api.PyFunction_GetDefaults(hook->function), object) ||
            has_item(hook->arguments, object));
}

uint32_t hooks_feeding(const struct hooks *hooks, const struct walk *walk, uint32_t holder,
                       const char *name)
{
    const struct node *node = &walk->nodes[holder], *owner = &walk->nodes[node->owner];
    for (const struct hook *hook = hooks->hooks; hook < hooks->hooks + hooks->count; hook++)
        if (is_given(hook, node->object) ||
            (owner->kind == NODE_OBJECT && is_given(hook, owner->object)) ||
            (python_is_collection(node->object) &&
             python_code_mentions(python_api.PyFunction_GetCode(hook->function), name)))
            return hook->table;
    return 0;
}
