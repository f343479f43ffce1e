#include "report/read/census.h"

COMPARATOR(by_address, struct listed_block, COMPARE(a->address, b->address))

const struct listed_block *census_block_at(const struct recorded_census *census, uint64_t address)
{
    struct listed_block key = {.address = address};
    return census->blocks.count
               ? bsearch(&key, census->blocks.items, census->blocks.count, sizeof key, by_address)
               : NULL;
}

void recorded_census_complete(struct recorded_census *census)
{
    ARRAY_SORT(&census->blocks, by_address);
}

void recorded_census_deinit(struct recorded_census *census)
{
    ARRAY_FREE(&census->holders);
    ARRAY_FREE(&census->blocks);
}
