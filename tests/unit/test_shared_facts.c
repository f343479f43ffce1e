/* The facts that several analyses share, on scripted events. */
#include "report/analysis/findings/peak_without.h"
#include "report/model/device_ledger.h"
#include "report/model/step_levels.h"
#include "tests/unit/unit.h"

static void see(struct device_ledger *ledger, enum event_kind kind, uint64_t bytes,
                enum memory_kind memory)
{
    device_ledger_apply(ledger, &(struct event){.kind = kind, .bytes = bytes, .memory = memory});
}

static void only_device_memory_lies_outside_the_allocator(void **state)
{
    (void)state;
    struct device_info info = {.framework = framework_named("pytorch"), .total_bytes = 1000};
    struct device_ledger ledger = device_ledger_of(&info);
    see(&ledger, EVENT_CONTEXT_CREATE, 100, MEMORY_LINEAR);
    see(&ledger, EVENT_SEGMENT_ADD, 200, MEMORY_LINEAR);
    see(&ledger, EVENT_CUDA_ALLOC, 30, MEMORY_LINEAR);
    see(&ledger, EVENT_CUDA_ALLOC, 400, MEMORY_MANAGED);
    see(&ledger, EVENT_CUDA_ALLOC, 500, MEMORY_PINNED_HOST);
    assert_int_equal(device_ledger_outside(&ledger), 130);
    see(&ledger, EVENT_DEVICE_MEMORY, 600, MEMORY_LINEAR);
    assert_int_equal(device_ledger_outside(&ledger), 200);
    see(&ledger, EVENT_CONTEXT_DESTROY, 0, MEMORY_LINEAR);
    assert_int_equal(device_ledger_outside(&ledger), 100);
}

static void a_failure_is_a_want_of_device_memory(void **state)
{
    (void)state;
    assert_true(is_failure(&(struct event){.kind = EVENT_OUT_OF_MEMORY}));
    assert_true(is_failure(&(struct event){.kind = EVENT_CUDA_REFUSED}));
    assert_false(is_failure(&(struct event){.kind = EVENT_SEGMENT_REFUSED}));
    assert_false(is_failure(&(struct event){.kind = EVENT_CUDA_REFUSED, .memory = MEMORY_MANAGED}));
    assert_false(
        is_failure(&(struct event){.kind = EVENT_CUDA_REFUSED, .memory = MEMORY_PINNED_HOST}));
}

/* Each step keeps `kept[step]` more, and ends with a batch of changing size still allocated. */
static struct step_growth growth_of(const uint64_t *kept, uint32_t steps)
{
    struct catalog catalog;
    struct origins origins;
    catalog_init(&catalog);
    origins_init(&origins, &catalog, &(struct user_code){0});
    struct step_table table = {.origins = &origins};
    uint64_t batch = 0;
    for (uint32_t step = 1; step <= steps; step++) {
        step_table_see(&table, &(struct event){.kind = EVENT_FREE, .bytes = batch, .step = step},
                       0);
        batch = step % 2 ? 5000 : 1000;
        step_table_see(&table, &(struct event){.bytes = kept[step - 1] + batch, .step = step}, 0);
    }
    struct step_growth growth = step_table_growth(&table);
    ARRAY_FREE(&table.steps);
    origins_deinit(&origins);
    catalog_deinit(&catalog);
    return growth;
}

static void growth_is_that_of_the_floor_in_the_later_steps(void **state)
{
    (void)state;
    struct step_growth leak = growth_of((uint64_t[]){900, 70, 7, 7, 7, 7, 7, 7, 7, 7}, 10);
    assert_true(leak.kept == 7 && leak.is_steady);
    struct step_growth filled = growth_of((uint64_t[]){900, 70, 70, 0, 0, 0, 0, 0, 0, 0}, 10);
    assert_true(filled.kept == 0 && !filled.is_steady);
}

static void the_peak_without_some_bytes_follows_the_allocators_totals(void **state)
{
    (void)state;
    struct device_report device = {.model.totals.allocated.bytes = 700};
    struct context context = {.device = &device, .in_window = true};
    struct peak_without without = {0};
    peak_without_apply(&without, &context, &(struct event){.bytes = 900}, 100);
    peak_without_apply(&without, &context, &(struct event){.kind = EVENT_TOTALS, .address = 700},
                       100);
    assert_int_equal(peak_without_gain(&without, &context), 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_device_memory_lies_outside_the_allocator),
        cmocka_unit_test(a_failure_is_a_want_of_device_memory),
        cmocka_unit_test(growth_is_that_of_the_floor_in_the_later_steps),
        cmocka_unit_test(the_peak_without_some_bytes_follows_the_allocators_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
