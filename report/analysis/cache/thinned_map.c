#include "report/analysis/cache/thinned_map.h"

/* Merged, a stretch usually leaves a live piece and a free one, and may be cut by a large block. */
#define PIECES_PER_STRETCH 4

static uint64_t size_of(const struct map_segment *segment)
{
    return segment->range.end - segment->range.start;
}

COMPARATOR(by_size, struct thinned_segment,
           COMPARE(size_of(b->segment), size_of(a->segment)) ?: COMPARE(a->segment, b->segment))

COMPARATOR(by_address, struct thinned_segment, COMPARE(a->segment, b->segment))

/* Within each stretch of `grain` bytes, the small blocks of one part become one piece. */
static void add_pieces(struct thinned_map *thinned, const struct map_block *blocks, size_t count,
                       uint64_t grain)
{
    size_t stretch_start = thinned->pieces.count;
    uint64_t stretch_bytes = 0;
    for (const struct map_block *block = blocks; block < blocks + count; block++) {
        if (stretch_bytes + block->bytes > grain) {
            stretch_start = thinned->pieces.count;
            stretch_bytes = 0;
        }
        stretch_bytes += block->bytes;
        size_t place = stretch_start;
        while (place < thinned->pieces.count &&
               thinned->pieces.items[place].block->part != block->part)
            place++;
        struct piece *piece = ARRAY_AT(&thinned->pieces, place);
        if (!piece->block || block->bytes > piece->block->bytes)
            piece->block = block;
        piece->bytes += block->bytes;
        piece->count++;
    }
}

struct thinned_map thinned_map_of(const struct memory_map *map, size_t most_pieces)
{
    struct thinned_map thinned = {0};
    uint64_t reserved = 0;
    ARRAY_FOREACH (segment, &map->segments) {
        ARRAY_PUSH(&thinned.segments)->segment = segment;
        reserved += size_of(segment);
    }
    bool too_many = map->blocks.count > most_pieces;
    size_t stretches = most_pieces / PIECES_PER_STRETCH + 1;
    ARRAY_SORT(&thinned.segments, by_size);
    for (; too_many && thinned.segments.count > stretches; thinned.omitted_segments++)
        thinned.omitted_bytes += size_of(thinned.segments.items[--thinned.segments.count].segment);
    ARRAY_SORT(&thinned.segments, by_address);
    ARRAY_FOREACH (drawn, &thinned.segments) {
        drawn->first_piece = thinned.pieces.count;
        add_pieces(&thinned, &map->blocks.items[drawn->segment->first_block],
                   drawn->segment->block_count, too_many ? reserved / stretches : 0);
        drawn->piece_count = thinned.pieces.count - drawn->first_piece;
    }
    return thinned;
}

void thinned_map_deinit(struct thinned_map *thinned)
{
    ARRAY_FREE(&thinned->segments);
    ARRAY_FREE(&thinned->pieces);
}
