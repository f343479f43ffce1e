#include "report/analysis/usage/cells.h"

#include "report/analysis/usage/live.h"
#include "report/read/notebook.h"

struct owned_block {
    uint64_t bytes;
    uint64_t freed_ns;
    uint32_t run; /* plus one; 0 where no cell made it */
    uint32_t line;
    uint8_t bucket;
};

struct cell_walk {
    struct cells cells;
    const struct device_report *device;
    uint32_t *cell_frames;            /* by stack: its outermost frame in a cell, or 0 */
    ARRAY(struct owned_block) blocks; /* by slot */
    ARRAY(uint64_t) left_by_line;     /* of the latest run */
    /* Since the last allocation. They wait, as they may turn out to be the kernel's shutdown. */
    ARRAY(struct owned_block) freed;
    uint64_t last_allocation_ns;
    struct ledger ledger;
};

static bool start(void *state, struct device_report *device)
{
    const struct catalog *catalog = device->catalog;
    AUTO_FREE bool *is_top = xcalloc(catalog->frames.count, sizeof *is_top);
    bool any = false;
    for (size_t i = 0; i < catalog->frames.count; i++)
        any |= is_top[i] = is_top_of_cell(&catalog->frames.items[i]);
    if (!any)
        return false;
    struct cell_walk *walk = state;
    walk->device = device;
    walk->cell_frames = xcalloc(catalog->stacks.count, sizeof *walk->cell_frames);
    for (size_t i = 1; i < catalog->stacks.count; i++) {
        const struct stack *stack = &catalog->stacks.items[i];
        walk->cell_frames[i] = walk->cell_frames[stack->caller]
                                   ?: is_top[stack->frame] ? stack->frame
                                                           : 0;
    }
    return true;
}

static void count_frees(struct cell_walk *walk)
{
    ARRAY_FOREACH (block, &walk->freed) {
        struct cell *cell = &walk->cells.runs.items[block->run - 1];
        cell->still -= block->bytes;
        cell->buckets[block->bucket] -= block->bytes;
        if (block->run == walk->cells.runs.count) {
            cell->left -= block->bytes;
            walk->left_by_line.items[block->line] -= block->bytes;
        }
    }
    walk->freed.count = 0;
}

/* A shutdown frees everything, and is no cell's doing. A free has no stack to tell by, so it is
 * taken to begin after the longest pause. */
static void forget_shutdown(struct cell_walk *walk)
{
    size_t first = 0;
    uint64_t longest = 0;
    for (size_t i = 0; i < walk->freed.count; i++) {
        uint64_t pause = walk->freed.items[i].freed_ns -
                         (i ? walk->freed.items[i - 1].freed_ns : walk->last_allocation_ns);
        if (pause > longest) {
            longest = pause;
            first = i;
        }
    }
    walk->cells.end_is_estimated = walk->freed.count;
    walk->freed.count = first;
}

static void end_run(struct cell_walk *walk)
{
    uint64_t most = 0;
    for (uint32_t line = 0; line < walk->left_by_line.count; line++) {
        if (walk->left_by_line.items[line] > most) {
            most = walk->left_by_line.items[line];
            walk->cells.runs.items[walk->cells.runs.count - 1].line = line;
        }
    }
    walk->left_by_line.count = 0;
}

static void see_allocation(struct cell_walk *walk, const struct event *event)
{
    const struct frame *frame =
        &walk->device->catalog->frames.items[walk->cell_frames[event->stack]];
    size_t runs = walk->cells.runs.count;
    count_frees(walk);
    walk->last_allocation_ns = event->time_ns;
    if (frame->file[0] && (!runs || walk->cells.runs.items[runs - 1].file != frame->file)) {
        end_run(walk);
        *ARRAY_PUSH(&walk->cells.runs) = (struct cell){.file = frame->file};
        runs++;
    }
    if (!runs)
        return;
    /* What another thread allocates goes to the cell that ran last, at no line. */
    uint32_t line = frame->line < UINT16_MAX ? frame->line : 0;
    walk->blocks.items[event->slot] = (struct owned_block){
        .bytes = event->bytes, .run = (uint32_t)runs, .line = line, .bucket = event->bucket};
    struct cell *cell = &walk->cells.runs.items[runs - 1];
    cell->left += event->bytes;
    cell->still += event->bytes;
    cell->buckets[event->bucket] += event->bytes;
    *ARRAY_AT(&walk->left_by_line, line) += event->bytes;
    cell->peak = MAX(cell->peak, walk->ledger.allocated);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct cell_walk *walk = state;
    const struct totals *totals = &walk->device->model.totals;
    for (size_t i = 0; i < count && first_index + i < totals->end_event; i++) {
        const struct event *event = &events[i];
        ledger_apply(&walk->ledger, event);
        if (event->kind == EVENT_ALLOC) {
            ARRAY_AT(&walk->blocks, event->slot)->run = 0;
            if (totals_hold(totals, first_index + i) && !(event->flags & EVENT_RESTORED))
                see_allocation(walk, event);
        } else if (event->kind == EVENT_FREE && walk->blocks.items[event->slot].run) {
            walk->blocks.items[event->slot].freed_ns = event->time_ns;
            *ARRAY_PUSH(&walk->freed) = walk->blocks.items[event->slot];
        }
    }
}

static const char *keep_line(struct source *source, const struct saved_cell *saved, uint32_t line)
{
    AUTO_FREE char *text = saved && line ? saved_cell_line(saved, line) : NULL;
    return catalog_keep(&source->catalog, text);
}

static void finish(void *state, struct device_report *device)
{
    struct cell_walk *walk = state;
    if (device->source->run.complete && device->model.totals.end_event == device->model.events)
        forget_shutdown(walk);
    count_frees(walk);
    end_run(walk);
    saved_cells notebook = saved_cells_find(device->source);
    ARRAY_FOREACH (cell, &walk->cells.runs) {
        const struct saved_cell *saved = saved_cell_of(&notebook, cell->file);
        cell->execution = saved ? saved->execution : cell_file_execution(cell->file);
        cell->title = keep_line(device->source, saved, 1);
        cell->line_text = keep_line(device->source, saved, cell->line);
    }
    device->cells = &walk->cells;
    own(device, walk->cells.runs.items);
    saved_cells_free(&notebook);
    ARRAY_FREE(&walk->blocks);
    ARRAY_FREE(&walk->left_by_line);
    ARRAY_FREE(&walk->freed);
    free(walk->cell_frames);
}

const struct analysis cells_analysis = {sizeof(struct cell_walk), start, consume, finish, NULL};
