/* The radix sort, against qsort(). */
#include "tests/unit/unit.h"

#include "preload/base/hash.h"
#include "report/base/memory.h"

struct item {
    uint64_t position, key;
};

COMPARATOR(by_key, struct item, COMPARE(a->key, b->key) ?: COMPARE(a->position, b->position))

static void it_is_stable_whichever_bits_vary(void **state)
{
    (void)state;
    static const uint64_t masks[] = {0, 1, 0x3fe00, UINT64_C(0xf0000000000000ff), UINT64_MAX};
    static const size_t counts[] = {0, 1, 2, 3, 1000};
    for (size_t trial = 0; trial < COUNT_OF(masks) * COUNT_OF(counts); trial++) {
        ARRAY(struct item) ours = {0}, theirs = {0};
        for (uint64_t i = 0; i < counts[trial / COUNT_OF(masks)]; i++) {
            struct item item = {i, hash_pair(trial, i) & masks[trial % COUNT_OF(masks)]};
            *ARRAY_PUSH(&ours) = item;
            *ARRAY_PUSH(&theirs) = item;
        }
        ARRAY_SORT_BY(&ours, key);
        ARRAY_SORT(&theirs, by_key);
        assert_memory_equal(ours.items, theirs.items, ours.count * sizeof(struct item));
        ARRAY_FREE(&ours);
        ARRAY_FREE(&theirs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_is_stable_whichever_bits_vary)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
