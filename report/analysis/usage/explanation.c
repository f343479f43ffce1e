#include "report/analysis/usage/explanation.h"

#include <string.h>

struct explanation_walk {
    const struct device_report *device;
    struct explanation explanation;
    uint32_t *asked; /* by stack: its innermost frame that the question names, or 0 */
    struct intern_table keys;
};

/* FILE is the end of a path, in whole components. */
static bool is_asked(const struct frame *frame, const char *file, unsigned long line)
{
    AUTO_FREE char *path = path_with_slashes(frame->file);
    size_t length = strlen(file);
    size_t whole = strlen(path);
    return (!line || frame->line == line) && length <= whole &&
           !strcmp(path + whole - length, file) &&
           (length == whole || file[0] == '/' || path[whole - length - 1] == '/');
}

static bool start(void *state, struct device_report *device)
{
    if (!device->request->why)
        return false;
    AUTO_FREE char *question = path_with_slashes(device->request->why);
    char *colon = strrchr(question, ':');
    unsigned long line = 0;
    if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) {
        line = strtoul(colon + 1, NULL, 10);
        *colon = 0;
    }
    const char *file = question + (strncmp(question, "./", 2) ? 0 : 2);

    const struct catalog *catalog = device->catalog;
    AUTO_FREE bool *frames = xcalloc(catalog->frames.count, sizeof *frames);
    for (size_t i = 1; i < catalog->frames.count; i++)
        frames[i] = is_asked(&catalog->frames.items[i], file, line);
    struct explanation_walk *walk = state;
    walk->device = device;
    walk->asked = xcalloc(catalog->stacks.count, sizeof *walk->asked);
    for (size_t i = 1; i < catalog->stacks.count; i++) {
        const struct stack *stack = &catalog->stacks.items[i];
        walk->asked[i] = frames[stack->frame] ? stack->frame : walk->asked[stack->caller];
    }
    return true;
}

static void add(struct explanation_walk *walk, const struct event *event)
{
    const struct device_report *device = walk->device;
    const struct frame *frame = &device->catalog->frames.items[walk->asked[event->stack]];
    const char *operator_name = origin_of(device->origins, event->stack)->operator_name;
    const char *text = verdict_reason(event->verdict, event->roles);
    uintptr_t key[] = {(uintptr_t)frame->file, frame->line, (uintptr_t)operator_name,
                       (uintptr_t)text};
    struct interned entry = intern(&walk->keys, key, sizeof key);
    struct reason *reason = ARRAY_AT(&walk->explanation.reasons, entry.id);
    if (entry.is_new)
        *reason = (struct reason){.at = code_line_of(device->source, frame),
                                  .operator_name = operator_name,
                                  .verdict = event->verdict,
                                  .text = text,
                                  .is_observed = verdict_is_observed(event->verdict, event->roles)};
    reason->allocations++;
    reason->bytes += event->bytes;
    if (event->bytes > reason->largest_bytes) {
        reason->largest_bytes = event->bytes;
        reason->largest_shape = event->shape;
        reason->phase = event->phase;
    }
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct explanation_walk *walk = state;
    const struct totals *totals = &walk->device->model.totals;
    for (size_t i = 0; i < count; i++)
        if (events[i].kind == EVENT_ALLOC && walk->asked[events[i].stack] &&
            totals_hold(totals, first_index + i))
            add(walk, &events[i]);
}

COMPARATOR(by_bytes, struct reason, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->at.line, b->at.line) ?: strcmp(a->operator_name, b->operator_name))

static void finish(void *state, struct device_report *device)
{
    struct explanation_walk *walk = state;
    ARRAY_SORT(&walk->explanation.reasons, by_bytes);
    device->explanation = &walk->explanation;
    own(device, walk->explanation.reasons.items);
    intern_deinit(&walk->keys);
    free(walk->asked);
}

const struct analysis explanation_analysis = {sizeof(struct explanation_walk), start, consume,
                                              finish, NULL};
