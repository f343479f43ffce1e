/* The buckets stacked under the reserved line, with the theory's line across them, for the run and
 * for one step, side by side. */
#include "report/analysis/usage/timeline.h"
#include "report/analysis/theory/theory.h"
#include "report/analysis/usage/xla.h"
#include "report/view/text/text.h"
#include "report/view/wording.h"

#define HEIGHT 10
#define AXIS_WIDTH 9
#define RESERVED_GLYPH '-'
#define THEORY_GLYPH '*'
#define ASLEEP_GLYPH 'z'

static const char bucket_glyphs[BUCKET_COUNT] = {
    [BUCKET_PARAMETER] = 'P',  [BUCKET_GRADIENT] = 'G',    [BUCKET_OPTIMIZER] = 'O',
    [BUCKET_ACTIVATION] = 'a', [BUCKET_WEIGHT_CAST] = 'c', [BUCKET_INPUT] = 'i',
    [BUCKET_OUTPUT] = 'o',     [BUCKET_TEMPORARY] = 't',   [BUCKET_COMMUNICATION] = 'C',
    [BUCKET_WORKSPACE] = 'w',  [BUCKET_OTHER] = '?',
};

static const char phase_glyphs[PHASE_COUNT] = {
    [PHASE_LOAD] = 'l',      [PHASE_FORWARD] = 'f',    [PHASE_BACKWARD] = 'b',
    [PHASE_OPTIMIZER] = 'u', [PHASE_INFERENCE] = 'e',  [PHASE_BETWEEN] = '.',
    [PHASE_COMPILED] = 'x',  [PHASE_AUTOTUNING] = 'k',
};

struct chart {
    struct timeline_row columns[SCREEN_COLUMNS];
    int width;
};

struct legend {
    const struct theory_line *theory;
    bool buckets[BUCKET_COUNT];
    bool phases[PHASE_COUNT];
    bool has_asleep;
    bool shows_reserved;
};

static void chart_init(struct chart *chart, const struct timeline *timeline, int width)
{
    size_t rows = timeline->rows.count;
    chart->width = rows ? width : 0;
    for (int column = 0; column < chart->width; column++) {
        size_t row = rows * (size_t)column / (size_t)width;
        chart->columns[column] = timeline->rows.items[row];
        while (++row < rows * (size_t)(column + 1) / (size_t)width)
            timeline_merge_rows(&chart->columns[column], &timeline->rows.items[row]);
    }
}

/* The bucket that covers the height `level`, or BUCKET_COUNT above them all. */
static enum bucket bucket_at(const struct level_mark *mark, double level)
{
    for (int i = 0; i < BUCKET_COUNT; i++) {
        level -= (double)mark->buckets[bucket_stacking[i]];
        if (level < 0)
            return bucket_stacking[i];
    }
    return BUCKET_COUNT;
}

static void draw_row(struct screen *screen, const struct chart *chart, int row, double row_bytes,
                     struct legend *legend)
{
    int start = screen->column;
    for (int column = 0; column < chart->width; column++) {
        const struct level_mark *mark = &chart->columns[column].mark;
        double level = (row + 0.5) * row_bytes;
        enum bucket bucket = bucket_at(mark, level);
        double reserved_row = (double)mark->reserved / row_bytes + 0.5;
        /* In the topmost cell that the theory would fill, so whatever is above it is too much. */
        double theory_row =
            (double)line_total(legend->theory, chart->columns[column].due) / row_bytes - 0.5;
        if (level < (double)mark->reserved &&
            level >= (double)less_or_zero(mark->reserved, mark->asleep)) {
            screen_pad(screen, start + column);
            screen_put(screen, STYLE_DIM, "%c", ASLEEP_GLYPH);
            legend->has_asleep = true;
        } else if (legend->theory->source && theory_row > 0 && (int)theory_row == row) {
            screen_pad(screen, start + column);
            screen_put(screen, STYLE_BOLD, "%c", THEORY_GLYPH);
        } else if (bucket != BUCKET_COUNT) {
            screen_pad(screen, start + column);
            screen_put(screen, STYLE_BUCKET + (int)bucket, "%c", bucket_glyphs[bucket]);
            legend->buckets[bucket] = true;
        } else if (legend->shows_reserved && mark->reserved && (int)reserved_row == row) {
            screen_pad(screen, start + column);
            screen_put(screen, STYLE_BOLD, "%c", RESERVED_GLYPH);
        }
    }
}

static void draw_phases(struct screen *screen, const struct chart *chart, struct legend *legend)
{
    for (int column = 0; column < chart->width; column++) {
        enum phase phase = chart->columns[column].mark.phase;
        screen_put(screen, STYLE_DIM, "%c", phase_glyphs[phase]);
        legend->phases[phase] = true;
    }
}

static void draw_key(struct screen *screen, int style, char glyph, const char *name)
{
    if (screen->column + screen_width_of(name) + 4 > screen->width)
        screen_newline(screen);
    screen_put(screen, style, "  %c", glyph);
    screen_put(screen, STYLE_DIM, " %s", name);
}

static void draw_legend(struct screen *screen, const struct legend *legend, bool with_phases)
{
    if (legend->shows_reserved)
        draw_key(screen, STYLE_BOLD, RESERVED_GLYPH, "reserved");
    if (legend->theory->source)
        draw_key(screen, STYLE_BOLD, THEORY_GLYPH, "theory");
    if (legend->has_asleep)
        draw_key(screen, STYLE_DIM, ASLEEP_GLYPH, "asleep");
    for (int bucket = 0; bucket < BUCKET_COUNT; bucket++)
        if (legend->buckets[bucket])
            draw_key(screen, STYLE_BUCKET + bucket, bucket_glyphs[bucket], bucket_name(bucket));
    screen_newline(screen);
    if (!with_phases)
        return;
    screen_put(screen, STYLE_DIM, "  phases:");
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (legend->phases[phase])
            draw_key(screen, STYLE_DIM, phase_glyphs[phase], phase_name(phase));
    screen_newline(screen);
}

void text_timeline(struct screen *screen, const struct device_report *device)
{
    const struct timelines *timelines = device->timelines;
    const struct totals *totals = &device->model.totals;
    bool is_pool_off_chart = device->xla && device->xla->dwarfs_tensors;
    uint64_t top = MAX(is_pool_off_chart ? 0 : totals->reserved.bytes, totals->allocated.bytes);
    bool is_one_moment = device->source->run.is_snapshot && !totals->allocations;
    if (!top || !timelines->run.rows.count || is_one_moment)
        return;
    int room = SCREEN_COLUMNS - AXIS_WIDTH - 1;
    struct chart run;
    struct chart step;
    chart_init(&step, &timelines->step, room * 2 / 5);
    chart_init(&run, &timelines->run, step.width ? room - step.width - 2 : room);
    int step_column = AXIS_WIDTH + 1 + run.width + 1;

    struct unit unit = unit_for(top);
    screen_heading(screen, "%-*s TIMELINE of the run", AXIS_WIDTH, unit.name);
    if (step.width) {
        screen_pad(screen, step_column + 1);
        screen_put(screen, STYLE_BOLD, "of step %s", COUNT(timelines->step_number));
    }
    screen_newline(screen);
    struct legend legend = {.theory = &device->theory->line, .shows_reserved = !is_pool_off_chart};
    /* One row more than the height, for the reserved line to lie on a full card. */
    for (int row = HEIGHT; row >= 0; row--) {
        if (row % (HEIGHT / 2) == 0)
            screen_amount(screen, STYLE_DIM, AXIS_WIDTH - 1, unit, top / HEIGHT * (uint64_t)row);
        screen_pad(screen, AXIS_WIDTH);
        screen_put(screen, STYLE_DIM, "|");
        draw_row(screen, &run, row, (double)top / HEIGHT, &legend);
        if (step.width) {
            screen_pad(screen, step_column);
            screen_put(screen, STYLE_DIM, "|");
            draw_row(screen, &step, row, (double)top / HEIGHT, &legend);
        }
        screen_newline(screen);
    }
    if (step.width) {
        screen_pad(screen, AXIS_WIDTH + 1);
        screen_put(screen, STYLE_DIM, "%.1f s, up to step %s",
                   (double)(totals->end_ns - totals->start_ns) / 1e9,
                   COUNT(timelines->run.rows.items[timelines->run.rows.count - 1].mark.step));
        screen_pad(screen, step_column + 1);
        draw_phases(screen, &step, &legend);
        screen_newline(screen);
    }
    draw_legend(screen, &legend, step.width);
}
