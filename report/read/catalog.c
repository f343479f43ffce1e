#include "report/read/catalog.h"

#include <string.h>

/* A shape's key is its requested size, its rank with its dtype, then its dimensions. */
#define SHAPE_KEY_HEAD 2

void catalog_init(struct catalog *catalog)
{
    *catalog = (struct catalog){0};
    catalog_add_frame(catalog, (struct frame){0});
    catalog_add_shape(catalog, (struct shape){.rank = SHAPE_UNKNOWN_RANK});
    /* Not interned, so that an unknown frame with no caller is a stack of its own. */
    ARRAY_PUSH(&catalog->stacks);
}

void catalog_deinit(struct catalog *catalog)
{
    ARRAY_FREE(&catalog->texts);
    ARRAY_FREE(&catalog->frames);
    ARRAY_FREE(&catalog->stacks);
    ARRAY_FREE(&catalog->shapes);
    intern_deinit(&catalog->text_ids);
    intern_deinit(&catalog->frame_ids);
    intern_deinit(&catalog->stack_ids);
    intern_deinit(&catalog->shape_ids);
}

uint32_t catalog_add_text(struct catalog *catalog, const char *text, size_t length)
{
    struct interned entry = intern(&catalog->text_ids, text, strnlen(text, length));
    if (entry.is_new)
        *ARRAY_PUSH(&catalog->texts) = entry.key;
    return entry.id;
}

const char *catalog_keep(struct catalog *catalog, const char *text)
{
    text = text ? text : "";
    uint32_t id = catalog_add_text(catalog, text, strlen(text));
    return catalog->texts.items[id];
}

uint32_t catalog_add_frame(struct catalog *catalog, struct frame frame)
{
    frame.function = catalog_keep(catalog, frame.function);
    frame.file = catalog_keep(catalog, frame.file);
    frame.self_class = catalog_keep(catalog, frame.self_class);
    frame.self_ancestry = catalog_keep(catalog, frame.self_ancestry);
    struct interned entry = intern(&catalog->frame_ids, &frame, sizeof frame);
    if (entry.is_new)
        *ARRAY_PUSH(&catalog->frames) = frame;
    return entry.id;
}

uint32_t catalog_add_stack(struct catalog *catalog, uint32_t caller, uint32_t frame)
{
    struct stack stack = {.caller = caller, .frame = frame};
    struct interned entry = intern(&catalog->stack_ids, &stack, sizeof stack);
    if (entry.is_new)
        *ARRAY_PUSH(&catalog->stacks) = stack;
    return entry.id + 1;
}

/* Completes the shape, and returns the key's size. */
static size_t key_of_shape(struct shape *shape, uint64_t key[SHAPE_KEY_HEAD + SHAPE_MAX_RANK])
{
    if (shape->rank < 0 || shape->rank > SHAPE_MAX_RANK)
        shape->rank = SHAPE_UNKNOWN_RANK;
    size_t length = 0;
    key[length++] = shape->requested;
    key[length++] = (uint64_t)shape->rank << 32 | shape->dtype;
    shape->elements = shape->rank != SHAPE_UNKNOWN_RANK;
    for (int i = 0; i < shape->rank; i++) {
        key[length++] = shape->dims[i];
        shape->elements *= shape->dims[i];
    }
    return length * sizeof key[0];
}

void catalog_expect_shape(const struct catalog *catalog, const struct shape *shape)
{
    uint64_t key[SHAPE_KEY_HEAD + SHAPE_MAX_RANK];
    struct shape whole = *shape;
    intern_expect(&catalog->shape_ids, key, key_of_shape(&whole, key));
}

uint32_t catalog_add_shape(struct catalog *catalog, struct shape shape)
{
    uint64_t key[SHAPE_KEY_HEAD + SHAPE_MAX_RANK];
    struct interned entry = intern(&catalog->shape_ids, key, key_of_shape(&shape, key));
    if (entry.is_new) {
        shape.dims = (const uint64_t *)entry.key + SHAPE_KEY_HEAD;
        *ARRAY_PUSH(&catalog->shapes) = shape;
    }
    return entry.id;
}

bool stack_passes_through(const struct catalog *catalog, uint32_t stack, const char *name)
{
    for (; stack && !stack_frame(catalog, stack)->is_python; stack = stack_caller(catalog, stack))
        if (strstr(stack_frame(catalog, stack)->function, name))
            return true;
    return false;
}
