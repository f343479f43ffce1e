/* A trace has no source text, and the file on disk may be the later version. So a line is known by
 * what it does, and by its place among the other lines of its function. */
#include "report/analysis/runs/line_match.h"

#include <math.h>
#include <string.h>

#define TRAIT_BITS (8 * sizeof(struct trait_set))
/* Pairs of lines in one function. Past this, only lines that are exactly alike get matched. */
#define LARGEST_ALIGNMENT (1 << 22)
#define LEAST_LIKENESS 0.2

typedef ARRAY(struct program_line *) line_list;

static void add_trait(struct trait_set *traits, const void *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    size_t bit = (hash ^ hash >> 32) % TRAIT_BITS;
    if (size)
        traits->bits[bit / 64] |= UINT64_C(1) << bit % 64;
}

/* The share of their traits that both have, or `neither` where there are none. */
static double likeness(const struct trait_set *a, const struct trait_set *b, double neither)
{
    int both = 0;
    int either = 0;
    for (size_t i = 0; i < COUNT_OF(a->bits); i++) {
        both += __builtin_popcountll(a->bits[i] & b->bits[i]);
        either += __builtin_popcountll(a->bits[i] | b->bits[i]);
    }
    return either ? (double)both / either : neither;
}

void program_init(struct program *program, const struct device_report *device)
{
    const struct catalog *catalog = device->catalog;
    struct intern_table ids = {0};
    *program = (struct program){.line_of_stack = xcalloc(catalog->stacks.count, sizeof(uint32_t))};
    for (uint32_t stack = 0; stack < catalog->stacks.count; stack++) {
        const struct frame *frame = call_site_of(device->origins, stack).line;
        struct line_key key = line_key(frame);
        struct interned id = intern(&ids, &key, sizeof key);
        struct program_line *line = ARRAY_AT(&program->lines, id.id);
        if (id.is_new)
            *line = (struct program_line){
                .frame = frame, .code = code_line_of(device->source, frame), .twin = NO_LINE};
        program->line_of_stack[stack] = id.id;

        const struct origin *origin = origin_of(device->origins, stack);
        add_trait(&line->calls, origin->operator_name, strlen(origin->operator_name));
        add_trait(&line->calls, origin->module_class, strlen(origin->module_class));
        uint32_t caller = stack_caller(catalog, stack);
        const struct frame *callee = stack_frame(catalog, stack);
        struct program_line *calling = &program->lines.items[program->line_of_stack[caller]];
        if (callee->is_python && stack_frame(catalog, caller) == calling->frame)
            add_trait(&calling->calls, callee->function, strlen(callee->function));
    }
    intern_deinit(&ids);
    ARRAY_FOREACH (holding, &device->usage->peak.holdings) {
        uint64_t bytes = catalog->shapes.items[holding->block.shape].requested;
        struct program_line *line =
            &program->lines.items[program->line_of_stack[holding->block.stack]];
        add_trait(&line->tensors, bytes ? &bytes : &holding->block.bytes, sizeof bytes);
    }
}

void program_deinit(struct program *program)
{
    ARRAY_FREE(&program->lines);
    free(program->line_of_stack);
}

static bool has_own_text(const struct program_line *line)
{
    return line->code.text[0] && !line->code.text_is_newer;
}

static bool same_text(const struct program_line *a, const struct program_line *b)
{
    return has_own_text(a) && has_own_text(b) && !strcmp(a->code.text, b->code.text);
}

/* 0 for lines that cannot be the same. The weights only rank the kinds of evidence. */
static double score(const struct program_line *a, const struct program_line *b)
{
    bool unmoved = a->code.line == b->code.line;
    double calls = likeness(&a->calls, &b->calls, 1);
    double tensors = likeness(&a->tensors, &b->tensors, 0);
    /* Without native frames a line may show no calls in either run, but then it has its place. */
    if (!same_text(a, b) && calls < LEAST_LIKENESS)
        return 0;
    return 8 * same_text(a, b) + 2 * calls + 2 * tensors + 0.1 * unmoved;
}

static void pair(struct program *before, struct program_line *a, struct program *after,
                 struct program_line *b)
{
    a->twin = (uint32_t)(b - after->lines.items);
    b->twin = (uint32_t)(a - before->lines.items);
}

static int by_function(const struct program_line *a, const struct program_line *b)
{
    return strcmp(a->file, b->file) ?: strcmp(a->code.function, b->code.function);
}

COMPARATOR(by_place, struct program_line *, by_function(*a, *b) ?: strcmp((*a)->code.file, (*b)->code.file) ?: COMPARE((*a)->code.line, (*b)->code.line))

/* Files that only one run has are put together, since one may be a copy of another. */
static line_list lines_by_place(struct program *program, const struct program *other)
{
    struct intern_table others = {0};
    ARRAY_FOREACH (line, &other->lines)
        intern(&others, basename(line->code.file), strlen(basename(line->code.file)));
    line_list list = {0};
    ARRAY_FOREACH (line, &program->lines) {
        const char *name = basename(line->code.file);
        uint32_t id = 0;
        line->file = intern_find(&others, name, strlen(name), &id) ? name : "";
        *ARRAY_PUSH(&list) = line;
    }
    intern_deinit(&others);
    ARRAY_SORT(&list, by_place);
    return list;
}

struct run_of_lines {
    struct program *program;
    struct program_line **lines;
    size_t count;
};

/* The best pairing that keeps the lines' order, as in a longest common subsequence. */
static void align(struct run_of_lines a, struct run_of_lines b)
{
    size_t width = b.count + 1;
    if ((a.count + 1) * width > LARGEST_ALIGNMENT)
        return;
    AUTO_FREE double *best = xcalloc((a.count + 1) * width, sizeof *best);
    for (size_t i = a.count; i-- > 0;)
        for (size_t j = b.count; j-- > 0;)
            best[i * width + j] =
                fmax(best[(i + 1) * width + j + 1] + score(a.lines[i], b.lines[j]),
                     fmax(best[(i + 1) * width + j], best[i * width + j + 1]));
    for (size_t i = 0, j = 0; i < a.count && j < b.count;) {
        if (best[i * width + j] == best[(i + 1) * width + j])
            i++;
        else if (best[i * width + j] == best[i * width + j + 1])
            j++;
        else
            pair(a.program, a.lines[i++], b.program, b.lines[j++]);
    }
}

static struct run_of_lines function_at(struct program *program, const line_list *list, size_t first)
{
    size_t end = first;
    while (end < list->count && !by_function(list->items[first], list->items[end]))
        end++;
    return (struct run_of_lines){program, list->items + first, end - first};
}

/* Lines that changed places or went to another function must be alike in every way. */
static void match_strays(struct program *before, struct program *after)
{
    ARRAY_FOREACH (a, &before->lines) {
        /* Only lines that hold something are worth a search of the whole program. */
        if (a->twin != NO_LINE || likeness(&a->tensors, &a->tensors, 0) == 0)
            continue;
        ARRAY_FOREACH (b, &after->lines) {
            if (b->twin == NO_LINE && a->frame->is_python &&
                (same_text(a, b) || (likeness(&a->calls, &b->calls, 1) == 1 &&
                                     likeness(&a->tensors, &b->tensors, 0) == 1))) {
                pair(before, a, after, b);
                break;
            }
        }
    }
}

void programs_match(struct program *before, struct program *after)
{
    line_list left = lines_by_place(before, after);
    line_list right = lines_by_place(after, before);
    for (size_t i = 0, j = 0; i < left.count && j < right.count;) {
        struct run_of_lines a = function_at(before, &left, i);
        struct run_of_lines b = function_at(after, &right, j);
        int order = by_function(a.lines[0], b.lines[0]);
        if (!order)
            align(a, b);
        i += order <= 0 ? a.count : 0;
        j += order >= 0 ? b.count : 0;
    }
    ARRAY_FREE(&left);
    ARRAY_FREE(&right);
    match_strays(before, after);
}
