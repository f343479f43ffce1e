#include "report/model/xla/variables.h"

#include <string.h>

_Static_assert(VERDICT_NO_EVIDENCE == 0, "new items of an array are zeros");

/* An initializer's intermediate is gone within this many further allocations. */
#define INITIALIZER_ALLOCATIONS 8

enum sign {
    SIGN_MAKES_VARIABLE = 1 << 0,
    SIGN_OPTIMIZER = 1 << 1,
    SIGN_BOOKKEEPING = 1 << 2, /* metrics and seeds are variables, and neither weight nor slot */
    SIGN_COPIES_VARIABLE = 1 << 3, /* an update, of a variable whose block has another reader */
    SIGN_CONSTANT = 1 << 4,        /* an initializer's scalars stay in TensorFlow's cache */
};

static const struct {
    const char *file, *function; /* each is part of the frame's */
    enum sign sign;
} rules[] = {
    {"resource_variable_ops.py", "_init_from_args", SIGN_MAKES_VARIABLE},
    {"polymorphic_function.py", "UnliftedInitializerVariable.__init__", SIGN_MAKES_VARIABLE},
    {"keras/src/backend/common/variables.py", "__init__", SIGN_MAKES_VARIABLE},
    {"keras/src/optimizers/", "", SIGN_OPTIMIZER},
    {"keras/optimizers/", "", SIGN_OPTIMIZER},
    {"tensorflow/python/training/slot_creator.py", "", SIGN_OPTIMIZER},
    {"keras/src/metrics/", "", SIGN_BOOKKEEPING},
    {"keras/src/random/seed_generator.py", "", SIGN_BOOKKEEPING},
    {"", "PrepareToUpdateVariable", SIGN_COPIES_VARIABLE},
    {TRACE_OPERATOR_MARK, "_EagerConst", SIGN_CONSTANT},
    {"/flax/core/scope.py", "Scope.param", SIGN_MAKES_VARIABLE},
    {"/jax/_src/nn/initializers.py", "", SIGN_MAKES_VARIABLE},
    {"/optax/", "init_fn", SIGN_MAKES_VARIABLE},
    {"/optax/", "", SIGN_OPTIMIZER},
};

/* Times are counts of allocations. */
struct surveyed_block {
    uint64_t born;
    uint32_t shape; /* its number among the sizes */
    uint8_t signs;
    bool is_live;
};

struct vacancy {
    uint64_t opened;
    enum verdict verdict;
};

struct shape_state {
    ARRAY(uint64_t) unknown; /* the births of the live blocks that have no verdict, rising */
    ARRAY(struct vacancy) vacancies; /* by rising time */
    ARRAY(uint64_t) copies;          /* of variables, that outlived the run and filled no vacancy */
    uint32_t weights, slots;
    uint64_t first_slot;
};

struct search {
    struct variables *variables;
    const struct catalog *catalog;
    uint32_t *sizes; /* by shape: a number for its bytes, since many blocks show no more */
    uint64_t now, end;
    uint8_t *signs;                      /* by stack */
    struct shape_state *shapes;          /* by shape */
    ARRAY(struct surveyed_block) blocks; /* by slot */
    ARRAY(uint32_t) newborn; /* the slots of blocks made since a variable's making began */
};

#define ARRAY_REMOVE(array, index)                                                                 \
    memmove(&(array)->items[index], &(array)->items[(index) + 1],                                  \
            (--(array)->count - (index)) * sizeof((array)->items[0]))

static uint8_t *signs_by_stack(const struct catalog *catalog)
{
    AUTO_FREE uint8_t *by_frame = xcalloc(catalog->frames.count, 1);
    for (size_t i = 0; i < catalog->frames.count; i++)
        for (size_t rule = 0; rule < COUNT_OF(rules); rule++)
            if (strstr(catalog->frames.items[i].file, rules[rule].file) &&
                strstr(catalog->frames.items[i].function, rules[rule].function))
                by_frame[i] |= rules[rule].sign;
    uint8_t *signs = xcalloc(catalog->stacks.count, 1);
    for (size_t i = 1; i < catalog->stacks.count; i++)
        signs[i] =
            signs[catalog->stacks.items[i].caller] | by_frame[catalog->stacks.items[i].frame];
    return signs;
}

static uint32_t *number_sizes(const struct catalog *catalog)
{
    uint32_t *numbers = xcalloc(catalog->shapes.count, sizeof *numbers);
    struct intern_table sizes = {0};
    for (size_t i = 0; i < catalog->shapes.count; i++)
        numbers[i] = intern(&sizes, &catalog->shapes.items[i].requested, sizeof(uint64_t)).id;
    intern_deinit(&sizes);
    return numbers;
}

static uint8_t *verdict_at(struct search *search, uint64_t born)
{
    return ARRAY_AT(&search->variables->verdicts, born);
}

static void forget_unknown(struct shape_state *shape, uint64_t born)
{
    size_t at = shape->unknown.count - 1;
    while (shape->unknown.items[at] != born)
        at--;
    ARRAY_REMOVE(&shape->unknown, at);
}

static uint8_t first_verdict(const struct surveyed_block *block)
{
    return block->signs & SIGN_OPTIMIZER ? VERDICT_OPTIMIZER_KEEPS : VERDICT_MODEL_MAKING;
}

/* An initializer's intermediates are gone by the time that the program does something else. */
static void christen_newborn(struct search *search)
{
    ARRAY_FOREACH (slot, &search->newborn) {
        const struct surveyed_block *block = &search->blocks.items[*slot];
        if (!block->is_live || *verdict_at(search, block->born))
            continue;
        struct shape_state *shape = &search->shapes[block->shape];
        bool is_slot = block->signs & SIGN_OPTIMIZER;
        *verdict_at(search, block->born) = first_verdict(block);
        forget_unknown(shape, block->born);
        shape->weights += !is_slot;
        if (is_slot && !shape->slots++)
            shape->first_slot = block->born;
    }
    search->newborn.count = 0;
}

static bool makes_variable(uint8_t signs)
{
    return signs & SIGN_MAKES_VARIABLE && !(signs & SIGN_BOOKKEEPING);
}

static void see_allocation(struct search *search, const struct event *event)
{
    uint8_t signs = search->signs[event->stack];
    const struct shape *shape = &search->catalog->shapes.items[event->shape];
    uint32_t size = search->sizes[event->shape];
    if (signs & SIGN_CONSTANT && !(signs & SIGN_OPTIMIZER) && !shape->rank)
        signs |= SIGN_BOOKKEEPING;
    if (!makes_variable(signs))
        christen_newborn(search);
    else
        *ARRAY_PUSH(&search->newborn) = event->slot;
    *ARRAY_AT(&search->blocks, event->slot) =
        (struct surveyed_block){search->now, size, signs, true};
    *ARRAY_PUSH(&search->shapes[size].unknown) = search->now++;
}

/* The first vacancy that the live blocks from before its opening are too few to fill, along with
 * all the earlier ones; or the count of vacancies. */
static size_t first_unfillable(const struct shape_state *shape)
{
    size_t at = 0;
    while (at < shape->vacancies.count && at < shape->unknown.count &&
           shape->unknown.items[at] < shape->vacancies.items[at].opened)
        at++;
    return at;
}

/* A block that was there at the last allocation. The program may have ended on making variables. A
 * weight that was made from a ready tensor has no sign in its stack, but slots copy its shape. */
static void see_survivor(struct search *search, const struct surveyed_block *block)
{
    struct shape_state *shape = &search->shapes[block->shape];
    uint64_t outlived = search->end - block->born - 1;
    if (block->signs & SIGN_COPIES_VARIABLE)
        *ARRAY_PUSH(&shape->copies) = block->born;
    else if (makes_variable(block->signs) && (!outlived || outlived > INITIALIZER_ALLOCATIONS))
        *verdict_at(search, block->born) = first_verdict(block);
    else if (block->shape && !shape->weights && block->born < shape->first_slot)
        *verdict_at(search, block->born) = VERDICT_HAS_GRADIENT;
}

static void see_death(struct search *search, struct surveyed_block *block)
{
    struct shape_state *shape = &search->shapes[block->shape];
    uint8_t *verdict = verdict_at(search, block->born);
    block->is_live = false;
    if (!*verdict) {
        forget_unknown(shape, block->born);
        size_t filled = first_unfillable(shape);
        if (filled < shape->vacancies.count) {
            *verdict = (uint8_t)shape->vacancies.items[filled].verdict;
            ARRAY_REMOVE(&shape->vacancies, filled);
        }
    }
    /* After the last allocation, the program is ending and frees everything. */
    if (search->now == search->end) {
        if (!*verdict)
            see_survivor(search, block);
    } else if (*verdict && block->shape && shape->unknown.count > shape->vacancies.count) {
        bool is_slot = verdict_bucket(*verdict) == BUCKET_OPTIMIZER;
        *ARRAY_PUSH(&shape->vacancies) = (struct vacancy){
            search->now, is_slot ? VERDICT_OPTIMIZER_KEEPS : VERDICT_REPLACES_PARAMETER};
    }
}

COMPARATOR(rising, uint64_t, COMPARE(*a, *b))

/* Replicas on one device share their first blocks, which so never die. Their copies divide as the
 * originals do, and an optimizer updates its slots before the weights. */
static void divide_copies(struct search *search, struct shape_state *shape)
{
    ARRAY_SORT(&shape->copies, rising);
    size_t slots = shape->copies.count * shape->slots / (shape->slots + (shape->weights ?: 1));
    for (size_t i = 0; i < shape->copies.count; i++)
        *verdict_at(search, shape->copies.items[i]) =
            i < slots ? VERDICT_OPTIMIZER_KEEPS : VERDICT_WORKING_COPY;
}

void variables_find(struct variables *variables, struct source *source, size_t device,
                    uint64_t allocations)
{
    const struct catalog *catalog = &source->catalog;
    struct search search = {.variables = variables,
                            .catalog = catalog,
                            .sizes = number_sizes(catalog),
                            .end = allocations,
                            .signs = signs_by_stack(catalog),
                            .shapes = xcalloc(catalog->shapes.count, sizeof *search.shapes)};
    void *reading = source->format->start(source, device);
    struct event events[256];
    for (size_t count; (count = source->format->next(reading, events, COUNT_OF(events)));) {
        for (const struct event *event = events; event < events + count; event++) {
            if (event->kind == EVENT_ALLOC)
                see_allocation(&search, event);
            else if (event->kind == EVENT_FREE)
                see_death(&search, ARRAY_AT(&search.blocks, event->slot));
        }
    }
    source->format->stop(reading);

    christen_newborn(&search);
    search.end = search.now;
    ARRAY_FOREACH (block, &search.blocks)
        if (block->is_live)
            see_death(&search, block);
    for (struct shape_state *shape = search.shapes; shape < search.shapes + catalog->shapes.count;
         shape++) {
        divide_copies(&search, shape);
        ARRAY_FREE(&shape->unknown);
        ARRAY_FREE(&shape->vacancies);
        ARRAY_FREE(&shape->copies);
    }
    free(search.shapes);
    free(search.signs);
    free(search.sizes);
    ARRAY_FREE(&search.blocks);
    ARRAY_FREE(&search.newborn);
}
