#include "report/analysis/usage/holders.h"

struct block {
    uint64_t bytes; /* 0 in an empty slot */
    uint64_t address;
    uint32_t stack, shape, step, pass;
    bool is_workspace;
};

struct holders_walk {
    const struct device_report *device;
    struct holder_usage *usage;
    const struct recorded_census *next, *end;
    ARRAY(struct block) blocks; /* by slot */
    struct live_totals totals;
    struct event previous;
    uint32_t pass;
    uint32_t forward_pass; /* the latest: its graph is at work until its backward pass is over */
    uint64_t gap_end_ns;
};

static void skip_other_devices(struct holders_walk *walk)
{
    while (walk->next < walk->end && walk->next->device != walk->device->info->index)
        walk->next++;
}

static bool begin(struct holders_walk *walk, const struct device_report *device)
{
    const struct source *source = device->source;
    if (!source->censuses.count || !device->info->framework->has_replay)
        return false;
    *walk = (struct holders_walk){.device = device,
                                  .usage = xcalloc(1, sizeof *walk->usage),
                                  .next = source->censuses.items,
                                  .end = source->censuses.items + source->censuses.count};
    skip_other_devices(walk);
    return true;
}

/* A program that has ended leaves cycles which were no garbage while it ran. */
static bool is_left_at_exit(const struct recorded_census *census,
                            const struct listed_holder *holder)
{
    return census->is_at_exit && holder->root == ROOT_CYCLE;
}

static void join(const struct holders_walk *walk, struct sighting *sighting)
{
    const struct recorded_census *census = sighting->census;
    const struct model *model = &walk->device->model;
    struct intern_table kinds = {0};
    ARRAY_FOREACH (block, &walk->blocks) {
        const struct listed_block *listed =
            block->bytes ? census_block_at(census, block->address) : NULL;
        if (!listed)
            continue;
        struct kept_blocks like = {
            .holder = &census->holders.items[listed->holder],
            .stack = block->stack,
            .by_graph = listed->by_graph,
            .is_old = block->pass < (listed->by_graph ? walk->forward_pass : walk->pass) ||
                      !walk->pass || census->is_at_exit,
            .is_stale = is_stale_block(&model->stale, (uint32_t)(block - walk->blocks.items),
                                       sighting->mark.event),
            .is_workspace = block->is_workspace,
        };
        uint32_t key[] = {listed->holder, like.stack,    like.by_graph,
                          like.is_old,    like.is_stale, like.is_workspace};
        struct interned kind = intern(&kinds, key, sizeof key);
        struct kept_blocks *held = ARRAY_AT(&sighting->held, kind.id);
        if (kind.is_new)
            *held = like;
        held->bytes += block->bytes;
        held->requested +=
            walk->device->catalog->shapes.items[block->shape].requested ?: block->bytes;
        held->count++;
        bool has_lasted = block->step < sighting->mark.step || (like.is_old && !like.by_graph);
        bool is_traced = like.holder->root != ROOT_NONE || census->search == SEARCH_WHOLE;
        sighting->kept_bytes +=
            has_lasted && is_traced && !is_left_at_exit(census, like.holder) ? block->bytes : 0;
    }
    intern_deinit(&kinds);
}

/* `index` is that of the next event. */
static void see_census(struct holders_walk *walk, const struct recorded_census *census,
                       uint64_t index)
{
    if (!census || !index || !totals_hold(&walk->device->model.totals, index - 1))
        return;
    struct sighting *sighting = ARRAY_PUSH(&walk->usage->sightings);
    *sighting = (struct sighting){
        .census = census,
        .mark = live_totals_mark(&walk->totals, &walk->previous, index - 1),
        .is_in_gap = census->time_ns < walk->gap_end_ns,
    };
    join(walk, sighting);
}

/* Of several with no event between them, the last counts, and the last at a failure. */
static void see_censuses_before(struct holders_walk *walk, uint64_t time_ns, uint64_t index)
{
    const struct recorded_census *last = NULL, *at_failure = NULL;
    for (; walk->next < walk->end && walk->next->time_ns < time_ns; skip_other_devices(walk)) {
        last = walk->next++;
        at_failure = last->is_at_failure ? last : at_failure;
    }
    if (at_failure != last)
        see_census(walk, at_failure, index);
    see_census(walk, last, index);
}

static void consume(void *state, const struct event *events, size_t count, uint64_t first_index)
{
    struct holders_walk *walk = state;
    for (size_t i = 0; i < count && walk->next < walk->end; i++) {
        const struct event *event = &events[i];
        if (event->kind == EVENT_GAP || event->flags & EVENT_RESTORED) {
            if (event->kind == EVENT_GAP)
                walk->forward_pass = ++walk->pass;
            walk->gap_end_ns = event->time_ns;
        } else if (event->time_ns > walk->next->time_ns) {
            walk->previous = i ? events[i - 1] : walk->previous;
            see_censuses_before(walk, event->time_ns, first_index + i);
        }
        live_totals_apply(&walk->totals, event);
        walk->pass += event->starts != STARTS_NOTHING;
        if (event->starts && event->starts != STARTS_BACKWARD)
            walk->forward_pass = walk->pass;
        if (event->kind == EVENT_ALLOC)
            *ARRAY_AT(&walk->blocks, event->slot) = (struct block){
                .bytes = event->bytes,
                .address = event->address,
                .stack = event->stack,
                .shape = event->shape,
                .step = event->step,
                .pass = event->flags & EVENT_RESTORED ? 0 : walk->pass,
                .is_workspace = event->bucket == BUCKET_WORKSPACE,
            };
        else if (event->kind == EVENT_FREE)
            ARRAY_AT(&walk->blocks, event->slot)->bytes = 0;
    }
    walk->previous = events[count - 1];
}

static const char *name_of(struct catalog *catalog, const struct recorded_census *census,
                           const struct listed_holder *listed)
{
    if (listed->root == ROOT_NONE)
        return census->search == SEARCH_WHOLE ? "(held in C++)" : "(no holder found)";
    if (listed->root != ROOT_NATIVE && listed->root != ROOT_CYCLE)
        return listed->path;
    AUTO_FREE char *name = xasprintf(
        "(%s) %s", listed->root == ROOT_CYCLE ? "unreachable cycle" : "held in C++", listed->path);
    return catalog_keep(catalog, name);
}

struct holder holder_of(const struct device_report *device, const struct sighting *sighting,
                        const struct listed_holder *listed)
{
    double growth = listed->length ? (double)listed->bound / (double)listed->length : 0;
    double will_reach = (double)listed->bytes * MAX(growth, 1);
    uint64_t bytes = listed->bytes, tensors = listed->blocks;
    if (listed->root == ROOT_NONE)
        ARRAY_FOREACH (held, &sighting->held)
            if (held->holder == listed && held->is_workspace) {
                bytes = less_or_zero(bytes, held->bytes);
                tensors = less_or_zero(tensors, held->count);
            }
    return (struct holder){
        .path = name_of(&device->source->catalog, sighting->census, listed),
        .listed = listed,
        .scope = code_line_of(
            device->source,
            &(struct frame){.function = listed->function, .file = listed->file, .is_python = true}),
        .bytes = bytes,
        .tensors = tensors,
        .will_reach = growth ? (uint64_t)MIN(will_reach, (double)(INT64_MAX / 2)) : 0,
    };
}

COMPARATOR(by_bytes, struct holder, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->listed, b->listed) ?: COMPARE(a->tensors, b->tensors))

static void make_rows(struct holder_usage *usage, const struct device_report *device)
{
    const struct sighting *shown = usage->shown;
    ARRAY_FOREACH (listed, &shown->census->holders) {
        struct holder row = holder_of(device, shown, listed), workspaces = row;
        workspaces.path = "(libraries' workspaces)";
        workspaces.bytes = listed->bytes - row.bytes;
        workspaces.tensors = listed->blocks - row.tensors;
        if (workspaces.bytes)
            *ARRAY_PUSH(&usage->rows) = workspaces;
        if (row.bytes)
            *ARRAY_PUSH(&usage->rows) = row;
    }
    ARRAY_SORT(&usage->rows, by_bytes);
}

static const struct sighting *most_telling(const struct holder_usage *usage,
                                           const struct totals *totals)
{
    const struct sighting *best = NULL, *at_failure = NULL;
    ARRAY_FOREACH (sighting, &usage->sightings) {
        /* A model that is being built has no name yet, and may not have its final size. */
        if (!best || !best->mark.step || sighting->kept_bytes >= best->kept_bytes)
            best = sighting;
        if (!at_failure && sighting->census->is_at_failure &&
            sighting->mark.event >= totals->last_failure)
            at_failure = sighting;
    }
    return at_failure && at_failure->mark.step >= best->mark.step ? at_failure : best;
}

static struct holder_usage *conclude(struct holders_walk *walk, bool shows_latest)
{
    struct holder_usage *usage = walk->usage;
    const struct model *model = &walk->device->model;
    see_censuses_before(walk, UINT64_MAX, model->events);
    ARRAY_FREE(&walk->blocks);
    if (!usage->sightings.count) {
        holder_usage_destroy(usage);
        return NULL;
    }
    usage->shown = shows_latest ? &usage->sightings.items[usage->sightings.count - 1]
                                : most_telling(usage, &model->totals);
    make_rows(usage, walk->device);
    return usage;
}

struct holder_usage *holder_usage_create(const struct device_report *device)
{
    struct holders_walk walk;
    if (!begin(&walk, device))
        return NULL;
    model_walk(&device->model, consume, &walk);
    return conclude(&walk, true);
}

void holder_usage_destroy(struct holder_usage *usage)
{
    if (!usage)
        return;
    ARRAY_FOREACH (sighting, &usage->sightings)
        ARRAY_FREE(&sighting->held);
    ARRAY_FREE(&usage->sightings);
    ARRAY_FREE(&usage->rows);
    free(usage);
}

static void weigh_sighting(const struct sighting *sighting, held_filter *filter, const void *data,
                           struct found_holder *best)
{
    const struct recorded_census *census = sighting->census;
    AUTO_FREE struct found_holder *by_holder = xcalloc(census->holders.count, sizeof *by_holder);
    ARRAY_FOREACH (held, &sighting->held) {
        if (!filter(held, sighting, data))
            continue;
        struct found_holder *found = &by_holder[held->holder - census->holders.items];
        found->sighting = sighting;
        found->holder = held->holder;
        found->bytes += held->bytes;
        found->count += held->count;
        found->graph_bytes += held->by_graph ? held->bytes : 0;
    }
    for (struct found_holder *found = by_holder; found < by_holder + census->holders.count;
         found++) {
        /* A search that did not go everywhere proves nothing by what it missed. */
        bool is_missed =
            found->holder && found->holder->root == ROOT_NONE && census->search != SEARCH_WHOLE;
        bool is_second_best = found->holder && is_left_at_exit(census, found->holder) &&
                              best->holder && best->count > 1 && best->holder->root != ROOT_CYCLE;
        if (found->bytes && !is_missed && !is_second_best && found->bytes >= best->bytes)
            *best = *found;
    }
}

struct found_holder holder_with_most(const struct holder_usage *usage, held_filter *filter,
                                     const void *data)
{
    struct found_holder best = {0};
    if (usage)
        ARRAY_FOREACH (sighting, &usage->sightings)
            weigh_sighting(sighting, filter, data, &best);
    return best;
}

static bool start(void *state, struct device_report *device)
{
    return begin(state, device);
}

static void finish(void *state, struct device_report *device)
{
    device->holders = conclude(state, false);
}

static void release(struct device_report *device)
{
    holder_usage_destroy(device->holders);
}

const struct analysis holders_analysis = {sizeof(struct holders_walk), start, consume, finish,
                                          release};
