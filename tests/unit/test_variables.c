/* TensorFlow's variables, in scripted runs whose blocks all have one shape. */
#include <string.h>

#include "report/model/xla/variables.h"
#include "tests/unit/unit.h"

/* A script is words of two letters. The first is what happens, and the second names the block:
 * w, s  allocated while a weight or a slot is made     c  an update's copy of a variable
 * o     allocated by any operator                      -  freed */
struct reading {
    const char *script;
    uint32_t stacks[128], shape;
};

static void *start(struct source *source, size_t device)
{
    (void)device;
    return source->state;
}

static size_t next(void *state, struct event *events, size_t capacity)
{
    (void)capacity;
    struct reading *reading = state;
    const char *word = reading->script;
    if (!*word)
        return 0;
    events[0] = (struct event){.kind = word[0] == '-' ? EVENT_FREE : EVENT_ALLOC,
                               .stack = reading->stacks[(int)word[0]],
                               .shape = reading->shape,
                               .slot = (uint32_t)word[1]};
    reading->script += word[2] ? 3 : 2;
    return 1;
}

static void stop(void *state)
{
    (void)state;
}

static uint32_t below(struct catalog *catalog, uint32_t caller, const char *file,
                      const char *function)
{
    struct frame frame = {.file = file, .function = function};
    return catalog_add_stack(catalog, caller, catalog_add_frame(catalog, frame));
}

/* `expected` has a letter for each allocation: p parameter, o optimizer, . neither. */
static void check(const char *script, const char *expected)
{
    static const struct source_format format = {.start = start, .next = next, .stop = stop};
    struct reading reading = {.script = script};
    struct source source = {.format = &format, .state = &reading};
    struct catalog *catalog = &source.catalog;
    catalog_init(catalog);
    uint32_t optimizer = below(catalog, 0, "keras/src/optimizers/adam.py", "Adam.build");
    reading.stacks['w'] = below(catalog, 0, "resource_variable_ops.py", "_init_from_args");
    reading.stacks['s'] = below(catalog, optimizer, "resource_variable_ops.py", "_init_from_args");
    reading.stacks['c'] = below(catalog, 0, "libtensorflow_cc.so", "PrepareToUpdateVariable<>");
    reading.shape = catalog_add_shape(catalog, (struct shape){.requested = 4, .rank = 0});

    struct variables variables = {0};
    variables_find(&variables, &source, 0, strlen(expected));
    char found[32] = "";
    for (size_t i = 0; expected[i]; i++) {
        enum bucket bucket = verdict_bucket(variables_verdict(&variables, i, VERDICT_NO_EVIDENCE));
        found[i] = bucket == BUCKET_OTHER ? '.' : bucket_name(bucket)[0];
    }
    assert_string_equal(found, expected);
    ARRAY_FREE(&variables.verdicts);
    catalog_deinit(catalog);
}

static void an_initializers_intermediates_are_not_variables(void **state)
{
    (void)state;
    check("wA wB -A sC oD -D -B -C", ".po.");
    check("wA wB -A -B", ".p");
}

static void an_assignment_moves_a_variable_into_the_block_that_lives_longest(void **state)
{
    (void)state;
    check("wA sB oG oV -B oT -T -G oG oW -V -G oT -T -W -A", "po.o..o.");
}

static void a_copy_replaces_a_variable_whose_reader_lets_go(void **state)
{
    (void)state;
    check("wA oG cB -A -G oT -T -B", "p.p.");
}

static void copies_of_shared_variables_divide_as_the_originals_do(void **state)
{
    (void)state;
    check("wA sB sC cD cE cF", "poooop");
}

static void a_slot_shows_a_weight_that_was_made_from_a_ready_tensor(void **state)
{
    (void)state;
    check("oA oG sB oT -T -G oG -G -A -B", "p.o..");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_initializers_intermediates_are_not_variables),
        cmocka_unit_test(an_assignment_moves_a_variable_into_the_block_that_lives_longest),
        cmocka_unit_test(a_copy_replaces_a_variable_whose_reader_lets_go),
        cmocka_unit_test(copies_of_shared_variables_divide_as_the_originals_do),
        cmocka_unit_test(a_slot_shows_a_weight_that_was_made_from_a_ready_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
