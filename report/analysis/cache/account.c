#include "report/analysis/cache/account.h"

void blame_stack(struct blame *blame, uint32_t stack, uint64_t bytes)
{
    *ARRAY_PUSH(&blame->set.blocks) =
        (struct live_block){.bytes = bytes, .stack = stack, .bucket = BUCKET_OTHER};
    blame->bytes += bytes;
    blame->last_block = 0;
}

void blame_block(struct blame *blame, const struct map_block *block, uint64_t bytes)
{
    if (!blame->last_block || blame->last_block != block->allocated_at)
        *ARRAY_PUSH(&blame->set.blocks) =
            (struct live_block){.stack = block->stack, .bucket = block->bucket};
    blame->set.blocks.items[blame->set.blocks.count - 1].bytes += bytes;
    blame->bytes += bytes;
    blame->last_block = block->allocated_at;
}

site_list blame_lines(struct blame *blame, const struct device_report *device)
{
    struct moment moment = {0};
    moment_take(&moment, &blame->set, (struct level_mark){0});
    site_list lines = sites_at(device, &moment, ACCOUNT_MOST_LINES);
    moment_deinit(&moment);
    live_set_deinit(&blame->set);
    return lines;
}

struct share blame_worst(struct blame *blame, const struct device_report *device)
{
    site_list lines = blame_lines(blame, device);
    struct share worst = lines.count ? lines.items[0].share : (struct share){0};
    sites_free(&lines);
    return worst;
}

static void count_block(struct account *account, const struct map_block *block)
{
    account->mark.reserved += block->bytes;
    if (block->part == PART_LIVE) {
        account->parts[PART_LIVE] += block->requested;
        account->parts[PART_ROUNDING] += block->bytes - block->requested;
        account->mark.buckets[block->bucket] += block->bytes;
        account->mark.allocated += block->bytes;
        return;
    }
    account->parts[block->part] += block->bytes;
    account->cached += block->bytes;
    if (block->part == PART_PINNED && block->step < account->mark.step)
        account->pinned_for_long += block->bytes;
}

static void count_segment(struct account *account, const struct map_segment *segment,
                          struct blame blames[PART_COUNT])
{
    uint64_t piece = 0;
    for (size_t i = 0; i < segment->block_count; i++) {
        const struct map_block *block = &account->map.blocks.items[segment->first_block + i];
        count_block(account, block);
        if (!part_is_free(block->part) || block->part == PART_PINNED)
            blame_block(&blames[block->part], block, block->bytes);
        else
            blame_stack(&blames[block->part], segment->range.tag, block->bytes);
        piece = block->part == PART_EMPTY || block->part == PART_PINNED ? piece + block->bytes : 0;
        account->largest_free = MAX(account->largest_free, piece);
    }
}

struct account account_of(const struct device_report *device, struct memory_map map,
                          const struct occasion *when)
{
    struct account account = {.reached = true, .stream = when->stream, .map = map};
    account.mark = (struct level_mark){
        .event = when->event, .time_ns = when->time_ns, .step = when->step, .phase = when->phase};
    struct blame blames[PART_COUNT] = {0};
    ARRAY_FOREACH (segment, &account.map.segments)
        count_segment(&account, segment, blames);
    for (int part = 0; part < PART_COUNT; part++)
        account.lines[part] = blame_lines(&blames[part], device);
    return account;
}

void account_deinit(struct account *account)
{
    for (int part = 0; part < PART_COUNT; part++)
        sites_free(&account->lines[part]);
    memory_map_deinit(&account->map);
    *account = (struct account){0};
}
