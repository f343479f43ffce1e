#include "report/analysis/cache/map.h"

#include "report/read/settings.h"

struct mapper {
    struct memory_map map;
    struct map_context context;
    ARRAY(struct map_block) held; /* by address */
    size_t next;                  /* the first of them not yet placed */
};

const char *part_name(enum part part)
{
    static const char *const names[PART_COUNT] = {
        [PART_LIVE] = "live",
        [PART_ROUNDING] = "rounding",
        [PART_PENDING] = "pending_frees",
        [PART_GRAPH_POOLS] = "graph_pools",
        [PART_OTHER_STREAM] = "other_streams",
        [PART_EMPTY] = "free_segments",
        [PART_PINNED] = "pinned",
    };
    return names[part];
}

static void gather(struct mapper *mapper, const struct held_blocks *blocks, uint64_t clock)
{
    for (size_t i = 0; i < blocks->count; i++) {
        const struct held_block *block = &blocks->items[i];
        if (block->allocated_at >= clock)
            continue;
        uint64_t requested = mapper->context.catalog->shapes.items[block->shape].requested;
        *ARRAY_PUSH(&mapper->held) = (struct map_block){
            .address = block->address,
            .bytes = block->bytes,
            .requested = requested && requested < block->bytes ? requested : block->bytes,
            .part = block->freed_at < clock ? PART_PENDING : PART_LIVE,
            .stack = block->stack,
            .shape = block->shape,
            .step = block->step,
            .name = (uint32_t)i,
            .allocated_at = block->allocated_at,
            .held_bytes = block->bytes,
            .bucket = block->bucket,
        };
    }
}

static const struct map_block *older(const struct map_block *left, const struct map_block *right)
{
    return !left || (right && right->allocated_at < left->allocated_at) ? right : left;
}

/* `pin` is NULL where nothing keeps the stretch from being released. */
static void add_free(struct mapper *mapper, const struct map_segment *segment, uint64_t start,
                     uint64_t end, const struct map_block *pin)
{
    if (start >= end)
        return;
    struct map_block block = pin ? *pin : (struct map_block){0};
    block.address = start;
    block.bytes = end - start;
    block.requested = 0;
    if (segment->range.pool)
        block.part = PART_GRAPH_POOLS;
    else if (segment->range.stream != mapper->context.stream)
        block.part = PART_OTHER_STREAM;
    else
        block.part = pin ? PART_PINNED : PART_EMPTY;
    *ARRAY_PUSH(&mapper->map.blocks) = block;
}

/* An expandable segment can give back each whole page in a gap. */
static void add_expandable_gap(struct mapper *mapper, const struct map_segment *segment,
                               const struct map_block *lower, const struct map_block *higher)
{
    uint64_t page = segment->small ? SMALL_SEGMENT : mapper->context.large_page;
    uint64_t base = segment->range.start;
    uint64_t start = lower ? lower->address + lower->bytes : base;
    uint64_t end = higher ? higher->address : segment->range.end;
    uint64_t first_page = base + (start - base + page - 1) / page * page;
    uint64_t last_page = higher ? base + (end - base) / page * page : end;
    if (first_page < start || first_page >= last_page) {
        add_free(mapper, segment, start, end, older(lower, higher));
        return;
    }
    add_free(mapper, segment, start, first_page, lower);
    add_free(mapper, segment, first_page, last_page, NULL);
    add_free(mapper, segment, last_page, end, higher);
}

/* Moves the blocks that lie in the range to the front of those left, and returns how many. */
static size_t select_blocks(struct mapper *mapper, const struct range *range, size_t *first)
{
    size_t count = 0;
    *first = mapper->next;
    uint64_t free_from = range->start;
    for (; mapper->next < mapper->held.count; mapper->next++) {
        struct map_block block = mapper->held.items[mapper->next];
        if (block.address >= range->end)
            break;
        if (block.address < free_from || block.bytes > range->end - block.address || !block.bytes)
            continue;
        free_from = block.address + block.bytes;
        mapper->map.stray_bytes -= block.bytes;
        mapper->held.items[*first + count++] = block;
    }
    return count;
}

static void map_segment(struct mapper *mapper, const struct range *range)
{
    size_t first = 0, count = select_blocks(mapper, range, &first);
    const struct map_block *oldest = NULL, *lower = NULL;
    for (size_t i = 0; i < count; i++)
        oldest = older(oldest, &mapper->held.items[first + i]);
    uint64_t size = range->end - range->start;
    struct map_segment segment = {.range = *range, .first_block = mapper->map.blocks.count};
    if (!range->expandable)
        segment.small = size == SMALL_SEGMENT;
    else
        segment.small =
            oldest ? oldest->bytes <= LARGEST_SMALL_BLOCK : size % mapper->context.large_page != 0;
    for (size_t i = 0; i <= count; i++) {
        const struct map_block *higher = i < count ? &mapper->held.items[first + i] : NULL;
        if (range->expandable)
            add_expandable_gap(mapper, &segment, lower, higher);
        else
            add_free(mapper, &segment, lower ? lower->address + lower->bytes : range->start,
                     higher ? higher->address : range->end, oldest);
        if (higher)
            *ARRAY_PUSH(&mapper->map.blocks) = *higher;
        lower = higher;
    }
    segment.block_count = mapper->map.blocks.count - segment.first_block;
    *ARRAY_PUSH(&mapper->map.segments) = segment;
}

struct memory_map memory_map_of(const struct layout *layout, int bookmark,
                                struct map_context context)
{
    struct mapper mapper = {.context = context};
    if (!context.large_page)
        mapper.context.large_page = settings_default().large_segment;
    const struct bookmark now = {.clock = layout->clock + 1,
                                 .segment_changes = layout->segment_changes};
    const struct bookmark *mark = bookmark == MAP_NOW ? &now : &layout->bookmarks[bookmark];
    gather(&mapper, &layout->blocks, mark->clock);
    gather(&mapper, &mark->departed, mark->clock);
    ARRAY_SORT_BY(&mapper.held, address);
    ARRAY_FOREACH (block, &mapper.held)
        mapper.map.stray_bytes += block->bytes;
    const struct ranges *segments = mark->segments_changed ? &mark->segments : &layout->segments;
    for (size_t i = 0; i < segments->count; i++)
        if (segments->items[i].serial <= mark->segment_changes)
            map_segment(&mapper, &segments->items[i]);
    while (layout->ignores_segments && mapper.next < mapper.held.count) {
        const struct map_block *block = &mapper.held.items[mapper.next];
        if (block->address + block->bytes > block->address)
            map_segment(&mapper, &(struct range){.start = block->address,
                                                 .end = block->address + block->bytes});
        else
            mapper.next++;
    }
    ARRAY_FREE(&mapper.held);
    return mapper.map;
}

void memory_map_deinit(struct memory_map *map)
{
    ARRAY_FREE(&map->segments);
    ARRAY_FREE(&map->blocks);
}
