/* The processes of one GPU, stacked over time. */
#include "report/analysis/runs/sharing.h"
#include "report/view/text/fleet.h"

#define HEIGHT 8
#define AXIS_WIDTH 9

/* A capital for what a process uses, a small letter for its cache, and 0 above them all. */
static char glyph_at(const struct sharing *sharing, size_t column, double level)
{
    for (size_t i = 0; i < sharing->sharers.count; i++) {
        const struct footprint *footprint = &sharing->sharers.items[i].columns[column];
        level -= (double)(footprint->tensors + footprint->outside);
        if (level < 0)
            return (char)('A' + i);
        level -= (double)footprint->cache;
        if (level < 0)
            return (char)('a' + i);
    }
    return 0;
}

void text_sharing(struct screen *screen, const struct fleet *fleet)
{
    const struct sharing *sharing = fleet->sharing;
    if (!sharing || !sharing->peak)
        return;
    uint64_t top = MAX(sharing->sharers.items[0].member->total, sharing->peak);
    struct unit unit = unit_for(top);
    screen_heading(screen, "%-*s TIMELINE of the shared GPU", AXIS_WIDTH, unit.name);
    screen_newline(screen);
    for (int row = HEIGHT; row > 0; row--) {
        if (row % (HEIGHT / 2) == 0)
            screen_amount(screen, STYLE_DIM, AXIS_WIDTH - 1, unit, top / HEIGHT * (uint64_t)row);
        screen_pad(screen, AXIS_WIDTH);
        screen_put(screen, STYLE_DIM, "|");
        for (size_t column = 0; column < SHARING_COLUMNS; column++) {
            char glyph = glyph_at(sharing, column, (row - 0.5) * (double)top / HEIGHT);
            if (!glyph)
                continue;
            screen_pad(screen, AXIS_WIDTH + 1 + (int)column);
            screen_put(screen, glyph < 'a' ? STYLE_PLAIN : STYLE_DIM, "%c", glyph);
        }
        screen_newline(screen);
    }
    if (sharing->failed) {
        screen_pad(screen, AXIS_WIDTH + 1 + (int)sharing->failed_column);
        screen_line(screen, STYLE_BAD, "^");
    }
    screen_line(screen, STYLE_DIM, "  %.1f s. Capitals are in use, small letters are cache%s.",
                (double)(sharing->end_unix_ns - sharing->start_unix_ns) / 1e9,
                sharing->failed ? ", ^ is the failure" : "");
    for (size_t i = 0; i < sharing->sharers.count; i++) {
        const struct member *member = sharing->sharers.items[i].member;
        screen_line(screen, STYLE_PLAIN, "  %c %s: %s", (int)('A' + i), WHO(fleet, member),
                    command_without_folder(member->command));
    }
}
