/* A memory map with few enough pieces to draw. */
#pragma once

#include "report/analysis/cache/map.h"

/* One block; or several small neighbours of one part, described by the largest. */
struct piece {
    const struct map_block *block;
    uint64_t bytes, count;
};

struct thinned_segment {
    const struct map_segment *segment;
    size_t first_piece, piece_count;
};

struct thinned_map {
    ARRAY(struct thinned_segment) segments; /* by address */
    ARRAY(struct piece) pieces;
    uint64_t omitted_segments, omitted_bytes; /* the smallest, where there are too many */
};

/* A map of up to `most_pieces` blocks stays as it is. `map` must outlast the result. */
struct thinned_map thinned_map_of(const struct memory_map *map, size_t most_pieces);
void thinned_map_deinit(struct thinned_map *thinned);
