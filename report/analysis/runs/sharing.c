#include "report/analysis/runs/sharing.h"

#include "report/analysis/cache/map.h"
#include "report/model/device_ledger.h"

/* A reading of one process's events that stops at any time asked for, never going back. */
struct player {
    struct source *source;
    void *reading;
    struct event events[256];
    size_t next, count;
    uint64_t gone_ns;
    struct ledger allocator;
    struct device_ledger device;
    struct layout *layout; /* NULL where no one asks */
    struct event last_allocation;
    uint64_t reading_ns; /* when it last asked the driver what is free */
};

static void player_init(struct player *player, const struct sharer *sharer, struct layout *layout)
{
    struct source *source = sharer->source;
    size_t position = 0;
    while (source->devices.items[position].index != sharer->member->device)
        position++;
    *player = (struct player){
        .source = source,
        .reading = source->format->start(source, position),
        .gone_ns = sharer->gone_unix_ns,
        .device = device_ledger_of(&source->devices.items[position]),
        .layout = layout,
    };
}

/* When the next change comes, or UINT64_MAX. */
static uint64_t player_next_time(struct player *player)
{
    if (player->next == player->count) {
        player->count =
            player->source->format->next(player->reading, player->events, COUNT_OF(player->events));
        player->next = 0;
    }
    return player->count ? player->source->run.start_unix_ns + player->events[player->next].time_ns
                         : UINT64_MAX;
}

static struct footprint player_advance(struct player *player, uint64_t time)
{
    while (player_next_time(player) <= time) {
        const struct event *event = &player->events[player->next++];
        ledger_apply(&player->allocator, event);
        if (event->kind == EVENT_ALLOC)
            player->last_allocation = *event;
        else if (event->kind != EVENT_FREE)
            device_ledger_apply(&player->device, event);
        if (event->kind == EVENT_DEVICE_MEMORY)
            player->reading_ns = player->source->run.start_unix_ns + event->time_ns;
        if (player->layout)
            layout_apply(player->layout, event);
    }
    if (time >= player->gone_ns)
        return (struct footprint){0};
    const struct device_ledger *device = &player->device;
    uint64_t resident = device_ledger_resident(device);
    uint64_t tensors = resident_tensors(player->allocator.allocated, device->asleep, resident);
    return (struct footprint){tensors, resident - tensors,
                              device->libraries + device->parts.context};
}

static bool may_be_dead(const struct sharer *sharer, uint64_t time)
{
    return sharer->gone_unix_ns == UINT64_MAX && sharer->member->ending != ENDED_NOT_YET &&
           time > sharer->member->end_unix_ns;
}

/* What a witness's reading shows in use, beside its own and that of those known to be alive. */
static uint64_t unclaimed_bytes(const struct sharing *sharing, struct player *players,
                                size_t witness, uint64_t time)
{
    const struct device_parts *parts = &players[witness].device.parts;
    uint64_t bytes = parts->other_processes + (uint64_t)MAX(parts->unattributed, 0);
    for (size_t i = 0; i < sharing->sharers.count; i++) {
        struct footprint now = player_advance(&players[i], time);
        if (i != witness && !may_be_dead(&sharing->sharers.items[i], time))
            bytes = less_or_zero(bytes, footprint_total(&now));
    }
    return bytes;
}

/* Of two that may be dead, the one that worked last is likelier to be there. */
COMPARATOR(by_latest_event, const struct sharer *,
           COMPARE((*b)->member->end_unix_ns, (*a)->member->end_unix_ns))

/* A process that is killed records no end, but the others' readings of the GPU show it. */
static void find_deaths(struct sharing *sharing)
{
    size_t count = sharing->sharers.count;
    struct sharer *sharers = sharing->sharers.items;
    AUTO_FREE struct player *players = xcalloc(count, sizeof *players);
    AUTO_FREE uint64_t *last_seen = xcalloc(count, sizeof *last_seen);
    const struct sharer *latest_first[MOST_SHARERS];
    uint64_t time = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        latest_first[i] = &sharers[i];
        player_init(&players[i], &sharers[i], NULL);
        last_seen[i] = sharers[i].member->end_unix_ns;
        time = may_be_dead(&sharers[i], UINT64_MAX) ? MIN(time, last_seen[i]) : time;
    }
    sort_items((void *)latest_first, count, sizeof(const struct sharer *), by_latest_event);
    for (uint64_t next = 0; time != UINT64_MAX; time = next) {
        size_t witness = count;
        next = UINT64_MAX;
        for (size_t i = 0; i < count; i++) {
            player_advance(&players[i], time);
            witness = players[i].reading_ns == time ? i : witness;
            next = MIN(next, player_next_time(&players[i]));
        }
        uint64_t unclaimed = witness < count ? unclaimed_bytes(sharing, players, witness, time) : 0;
        for (size_t turn = 0; witness < count && turn < count; turn++) {
            size_t i = (size_t)(latest_first[turn] - sharers);
            struct footprint now = player_advance(&players[i], time);
            if (i == witness || !may_be_dead(&sharers[i], time))
                continue;
            if (unclaimed >= footprint_total(&now) / 2) {
                last_seen[i] = time;
                unclaimed = less_or_zero(unclaimed, footprint_total(&now));
            } else {
                players[i].gone_ns = sharers[i].gone_unix_ns = last_seen[i] + 1;
            }
        }
    }
    for (size_t i = 0; i < count; i++)
        players[i].source->format->stop(players[i].reading);
}

static size_t column_of(const struct sharing *sharing, uint64_t time)
{
    double span = (double)(sharing->end_unix_ns - sharing->start_unix_ns + 1);
    double column = (double)less_or_zero(time, sharing->start_unix_ns) / span * SHARING_COLUMNS;
    return column < SHARING_COLUMNS ? (size_t)column : SHARING_COLUMNS - 1;
}

static uint64_t start_of_column(const struct sharing *sharing, size_t column)
{
    return sharing->start_unix_ns +
           (sharing->end_unix_ns - sharing->start_unix_ns) / SHARING_COLUMNS * column;
}

static void choose_instants(struct sharing *sharing)
{
    size_t count = sharing->sharers.count;
    AUTO_FREE struct player *players = xcalloc(count, sizeof *players);
    for (size_t i = 0; i < count; i++)
        player_init(&players[i], &sharing->sharers.items[i], NULL);
    for (size_t column = 0; column < SHARING_COLUMNS; column++) {
        uint64_t end = column + 1 < SHARING_COLUMNS ? start_of_column(sharing, column + 1)
                                                    : sharing->end_unix_ns + 1;
        uint64_t most = 0, most_tensors = 0;
        for (uint64_t time = start_of_column(sharing, column), next = 0; time < end; time = next) {
            uint64_t total = 0, tensors = 0;
            next = UINT64_MAX;
            for (size_t i = 0; i < count; i++) {
                struct footprint now = player_advance(&players[i], time);
                total += footprint_total(&now);
                tensors += now.tensors;
                next = MIN(next, player_next_time(&players[i]));
            }
            if ((COMPARE(total, most) ?: COMPARE(tensors, most_tensors)) >= 0) {
                sharing->instants[column] = time;
                most = total;
                most_tensors = tensors;
            }
        }
        sharing->instants[column] = sharing->instants[column] ?: start_of_column(sharing, column);
        sharing->peak = MAX(sharing->peak, most);
    }
    for (size_t i = 0; i < count; i++)
        players[i].source->format->stop(players[i].reading);
}

/* Whole segments and pages, on any stream, outside private pools. */
static uint64_t releasable_of(const struct layout *layout, const struct catalog *catalog)
{
    struct memory_map map =
        memory_map_of(layout, MAP_NOW, (struct map_context){.catalog = catalog});
    uint64_t bytes = 0;
    ARRAY_FOREACH (segment, &map.segments) {
        const struct map_block *blocks = &map.blocks.items[segment->first_block];
        for (size_t i = 0; i < segment->block_count; i++)
            if (blocks[i].part == PART_EMPTY ||
                (blocks[i].part == PART_OTHER_STREAM && segment->block_count == 1))
                bytes += blocks[i].bytes;
    }
    memory_map_deinit(&map);
    return bytes;
}

static void see_failure(struct sharer *sharer, const struct user_code *user_code, uint64_t time)
{
    struct source *source = sharer->source;
    struct layout layout = {0};
    AUTO_FREE struct player *player = xcalloc(1, sizeof *player);
    player_init(player, sharer, &layout);
    sharer->held = player_advance(player, time);
    if (sharer->held.cache && player->device.info->framework->has_replay)
        sharer->releasable = MIN(sharer->held.cache, releasable_of(&layout, &source->catalog));
    const struct event *last = &player->last_allocation;
    if (last->stack) {
        struct origins origins;
        origins_init(&origins, &source->catalog, user_code);
        sharer->last_work =
            location_of(source, &origins, user_call_in(&origins, last->stack) ?: last->stack);
        sharer->idle_ns = less_or_zero(time, source->run.start_unix_ns + last->time_ns);
        origins_deinit(&origins);
    }
    source->format->stop(player->reading);
    layout_deinit(&layout);
}

static void fill_columns(const struct sharing *sharing, struct sharer *sharer)
{
    AUTO_FREE struct player *player = xcalloc(1, sizeof *player);
    player_init(player, sharer, NULL);
    for (size_t column = 0; column < SHARING_COLUMNS; column++)
        sharer->columns[column] = player_advance(player, sharing->instants[column]);
    sharer->source->format->stop(player->reading);
}

static void explain_failure(struct sharing *sharing, const struct user_code *user_code)
{
    ARRAY_FOREACH (sharer, &sharing->sharers)
        if (sharer->member->failure.unix_ns &&
            (!sharing->failed || is_graver_failure(sharer->member, sharing->failed->member)))
            sharing->failed = sharer;
    if (!sharing->failed)
        return;
    const struct member_failure *failure = &sharing->failed->member->failure;
    sharing->failed_column = column_of(sharing, failure->unix_ns);
    const struct sharer *largest = NULL, *idlest = NULL;
    ARRAY_FOREACH (sharer, &sharing->sharers) {
        see_failure(sharer, user_code, failure->unix_ns);
        if (sharer == sharing->failed || !footprint_total(&sharer->held))
            continue;
        if (!largest || footprint_total(&sharer->held) > footprint_total(&largest->held))
            largest = sharer;
        if (!idlest || sharer->releasable > idlest->releasable)
            idlest = sharer;
    }
    sharing->was_only_cache = idlest && failure->lacked && idlest->releasable >= failure->lacked;
    sharing->obstacle = sharing->was_only_cache ? idlest : largest;
}

/* A stray context on another rank's GPU has its own finding, and needs no chart. */
static const struct shared_gpu *choose_gpu(const struct fleet *fleet)
{
    const struct shared_gpu *chosen = NULL;
    ARRAY_FOREACH (gpu, &fleet->shared_gpus) {
        size_t workers = 0;
        bool has_worst = false;
        ARRAY_FOREACH (member, &gpu->members) {
            workers += !(*member)->visitor;
            has_worst |= *member == fleet->worst;
        }
        bool ran_out = has_worst && fleet->worst->failure.unix_ns;
        if (ran_out || (workers > 1 && (!chosen || has_worst)))
            chosen = gpu;
    }
    return chosen;
}

/* The file may have been replaced since it was first read. */
static bool is_members(const struct source *source, const struct member *member)
{
    ARRAY_FOREACH (device, &source->devices)
        if (device->index == member->device)
            return source->run.pid == member->pid && source->run.start_unix_ns;
    return false;
}

/* Those that failed, then the largest. */
COMPARATOR(by_weight, const struct member *,
           COMPARE(!(*a)->failure.unix_ns, !(*b)->failure.unix_ns)
               ?: COMPARE((*b)->reserved, (*a)->reserved) ?: COMPARE(*a, *b))

COMPARATOR(by_member, struct sharer, COMPARE(a->member, b->member))

static void open_sharers(struct sharing *sharing)
{
    ARRAY(const struct member *) members = {0};
    ARRAY_FOREACH (member, &sharing->gpu->members)
        *ARRAY_PUSH(&members) = *member;
    ARRAY_SORT(&members, by_weight);
    for (size_t i = 0; i < members.count && i < MOST_SHARERS; i++) {
        const struct member *member = members.items[i];
        struct error error;
        struct source *source =
            is_standard_input(member->path) ? NULL : source_open(member->path, &error);
        if (!source || !is_members(source, member)) {
            source_close(source);
            continue;
        }
        *ARRAY_PUSH(&sharing->sharers) =
            (struct sharer){member, member->gone_unix_ns, .source = source};
        sharing->start_unix_ns = MIN(sharing->start_unix_ns, member->start_unix_ns);
        sharing->end_unix_ns = MAX(sharing->end_unix_ns, member->end_unix_ns);
    }
    ARRAY_SORT(&sharing->sharers, by_member);
    ARRAY_FREE(&members);
}

struct sharing *sharing_create(const struct fleet *fleet)
{
    const struct shared_gpu *gpu = choose_gpu(fleet);
    if (!gpu)
        return NULL;
    struct sharing *sharing = xcalloc(1, sizeof *sharing);
    *sharing = (struct sharing){.gpu = gpu, .start_unix_ns = UINT64_MAX};
    open_sharers(sharing);
    if (sharing->sharers.count < 2 || sharing->end_unix_ns < sharing->start_unix_ns ||
        sharing->end_unix_ns == UINT64_MAX) {
        sharing_destroy(sharing);
        return NULL;
    }
    find_deaths(sharing);
    choose_instants(sharing);
    ARRAY_FOREACH (sharer, &sharing->sharers)
        fill_columns(sharing, sharer);
    explain_failure(sharing, &fleet_worst_device(fleet)->request->user_code);
    return sharing;
}

void sharing_destroy(struct sharing *sharing)
{
    if (!sharing)
        return;
    ARRAY_FOREACH (sharer, &sharing->sharers)
        source_close(sharer->source);
    ARRAY_FREE(&sharing->sharers);
    free(sharing);
}
