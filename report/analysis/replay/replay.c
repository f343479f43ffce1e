#include "report/analysis/replay/replay.h"

/* Hashing the state visits every block, so it waits for this many words of log for each. */
#define WORDS_PER_HASHED_BLOCK 8
#define BLOCKS_BEYOND_CACHE 32768
#define LOOKOUT_STAGE 8

struct player {
    const struct requests *requests;
    const struct replay_plan *plan;
    struct allocator allocator;
    ARRAY(uint32_t) blocks; /* by name */
    uint32_t recorded;      /* which of the requests' settings hold */
    struct replay_outcome outcome;
    uint32_t shared_arena; /* the first private one that was used */

    /* While checking. */
    bool paused, retrying;
    uint64_t growth, segments; /* that the next allocation was seen to reserve */
    uint32_t adopted;          /* the latest block of a state */
};

static void set_settings(struct player *player, uint32_t number)
{
    const struct settings *recorded = &player->requests->settings.items[number];
    player->recorded = number;
    struct settings *settings = &player->allocator.settings;
    *settings = player->plan->settings ? *player->plan->settings : *recorded;
    if (settings->memory_fraction >= 1 ||
        settings->memory_fraction == requests_settings(player->requests)->memory_fraction)
        settings->memory_fraction = recorded->memory_fraction;
    if (player->plan->checks)
        settings->memory_fraction = 1;
    if (!player->plan->crowding)
        return;
    int64_t crowding = player->allocator.asleep ? 0 : player->plan->crowding;
    double whole = (double)player->plan->device_bytes, left = whole - (double)crowding;
    player->allocator.device_bytes = (uint64_t)left;
    if (settings->memory_fraction < 1)
        settings->memory_fraction = MAX(0, 1 - (1 - settings->memory_fraction) * whole / left);
}

static void attempt(struct player *player, const struct request *request)
{
    struct allocator *allocator = &player->allocator;
    uint64_t flushes = allocator->flushes;
    uint32_t block = allocator_take(allocator, request->arena, request->size);
    player->outcome.last_failure_passes = block;
    player->outcome.room_after = allocator_room(allocator) + allocator_releasable(allocator);
    if (block)
        allocator_give_back(allocator, block);
    else
        allocator->flushes = flushes;
}

static void attempt_outside(struct player *player, uint64_t size)
{
    const struct allocator *allocator = &player->allocator;
    uint64_t room = allocator_device_room(allocator);
    player->outcome.last_failure_passes = size <= room;
    player->outcome.room_after = size <= room ? room - size + allocator_releasable(allocator) : 0;
}

static bool is_within_device(const struct allocator *allocator)
{
    return less_or_zero(allocator->reserved, allocator->asleep) + allocator->outside <=
           allocator->device_bytes;
}

/* Returns whether the program could go on. */
static bool obey(struct player *player, const struct request *request)
{
    struct allocator *allocator = &player->allocator;
    switch (request->kind) {
    case REQUEST_OUTSIDE:
        allocator->outside = request->size;
        return !request->name || is_within_device(allocator);
    case REQUEST_ASLEEP:
        allocator->asleep = request->size;
        set_settings(player, player->recorded);
        return !request->name || is_within_device(allocator);
    case REQUEST_EMPTY_CACHE:
        if (!request->name || player->plan->pools != POOLS_NONE)
            allocator_empty_cache(allocator);
        return true;
    case REQUEST_EMPTY_ARENA:
        allocator_empty_arena(allocator, request->arena);
        return true;
    case REQUEST_FAILED:
        attempt(player, request);
        return true;
    case REQUEST_REFUSED:
        attempt_outside(player, request->size);
        return true;
    default:
        return true;
    }
}

static void adopt(struct player *player, const struct request *request)
{
    struct block block = {.size = request->size,
                          .address = request->address,
                          .pool = request->arena & SAW_POOL_MASK,
                          .state = request->arena >> SAW_STATE_SHIFT & 3,
                          .expandable = request->arena & SAW_EXPANDABLE};
    uint32_t lower = request->arena & SAW_FIRST_IN_SEGMENT ? 0 : player->adopted;
    player->adopted = allocator_adopt(&player->allocator, lower, block);
    if (block.state == BLOCK_TAKEN)
        *ARRAY_AT(&player->blocks, request->name) = player->adopted;
}

static bool check_allocation(struct player *player, const struct request *request)
{
    struct allocator *allocator = &player->allocator;
    uint64_t expected = allocator->reserved + player->growth;
    uint32_t block = player->retrying ? allocator_retake(allocator, request->arena, request->size)
                                      : allocator_take(allocator, request->arena, request->size);
    *ARRAY_AT(&player->blocks, request->name) = block;
    if (!block || allocator->reserved != expected ||
        address_digest(allocator->blocks.items[block].address) != address_digest(request->address))
        return false;
    player->outcome.allocations++;
    player->outcome.segments += player->segments;
    player->growth = player->segments = allocator->next_segment = 0;
    player->retrying = false;
    player->adopted = 0;
    return true;
}

/* Returns whether the model agrees with the recording. */
static bool check(struct player *player, const struct request *request)
{
    struct allocator *allocator = &player->allocator;
    if (player->paused && request->kind != REQUEST_SAW_STATE)
        return true;
    switch (request->kind) {
    case REQUEST_ALLOC:
        return check_allocation(player, request);
    case REQUEST_SAW_SEGMENT:
        allocator->next_segment = player->growth ? allocator->next_segment : request->address;
        player->growth += request->size;
        player->segments++;
        player->retrying = request->name;
        return true;
    case REQUEST_SAW_RELEASE:
        return allocator_release_at(allocator, request->arena, request->address, request->size);
    case REQUEST_SAW_GAP:
    case REQUEST_SAW_STATE:
        player->paused = request->kind == REQUEST_SAW_GAP;
        player->growth = player->segments = allocator->next_segment = player->adopted = 0;
        player->blocks.count = 0;
        allocator_clear(allocator);
        return true;
    case REQUEST_SAW_BLOCK:
        adopt(player, request);
        return true;
    default:
        return true;
    }
}

static inline bool play_request(struct player *player, const struct request *request, bool checks)
{
    struct allocator *allocator = &player->allocator;
    if (request->kind == REQUEST_FREE) {
        uint32_t *block = ARRAY_AT(&player->blocks, request->name);
        if (*block)
            allocator_give_back(allocator, *block);
        *block = 0;
        return true;
    }
    if (request->kind == REQUEST_ALLOC && !checks) {
        uint32_t block = allocator_take(allocator, request->arena, request->size);
        *ARRAY_AT(&player->blocks, request->name) = block;
        player->outcome.allocations += block != 0;
        return block;
    }
    if (request->kind == REQUEST_ARENA)
        allocator_add_arena(allocator, request->size);
    if (request->kind == REQUEST_SETTINGS)
        set_settings(player, request->name);
    return checks ? check(player, request) : obey(player, request);
}

static void move_from_pool(struct player *player, struct request *request)
{
    const struct allocator *allocator = &player->allocator;
    bool has_arena = request->kind == REQUEST_ALLOC || request->kind == REQUEST_FAILED;
    if (!has_arena || !allocator->pools.items[pool_number(request->arena, false)].is_private)
        return;
    player->shared_arena = player->shared_arena ?: request->arena;
    request->arena = player->plan->pools == POOLS_SHARED ? player->shared_arena : 0;
}

/* Fetches what coming frees will touch: a name, then its block, then that one's neighbours. */
struct lookout {
    const uint32_t *at, *end;
    uint32_t names[LOOKOUT_STAGE], blocks[LOOKOUT_STAGE];
    size_t count;
};

static void look_ahead(struct lookout *lookout, const struct player *player)
{
    const struct allocator *allocator = &player->allocator;
    struct request request = {0};
    if (lookout->at < lookout->end)
        lookout->at = request_log_read(lookout->at, &request);
    size_t turn = lookout->count++ % LOOKOUT_STAGE;
    uint32_t name = lookout->names[turn], block = lookout->blocks[turn];
    if (block < allocator->blocks.count) {
        ARRAY_EXPECT(&allocator->blocks, allocator->blocks.items[block].lower);
        ARRAY_EXPECT(&allocator->blocks, allocator->blocks.items[block].higher);
    }
    lookout->blocks[turn] = name < player->blocks.count ? player->blocks.items[name] : 0;
    ARRAY_EXPECT(&allocator->blocks, lookout->blocks[turn]);
    lookout->names[turn] = request.name;
    ARRAY_EXPECT(&player->blocks, request.name);
}

static void play_chunk(struct player *player, uint32_t chunk, uint32_t *buffer)
{
    const struct request_log *log = &player->requests->log;
    const uint32_t *words = request_log_chunk(log, chunk, buffer);
    bool going = words, checks = player->plan->checks;
    player->outcome.unreadable = !words;
    struct lookout lookout = {words, words ? words + log->chunks.items[chunk].length : NULL,
                              .count = 0};
    bool is_large = going && player->allocator.blocks.count > BLOCKS_BEYOND_CACHE;
    for (int i = 0; is_large && i < 3 * LOOKOUT_STAGE; i++)
        look_ahead(&lookout, player);
    for (size_t at = 0; going && at < log->chunks.items[chunk].length;) {
        if (is_large)
            look_ahead(&lookout, player);
        struct request request;
        at = (size_t)(request_log_read(words + at, &request) - words);
        if (player->plan->pools)
            move_from_pool(player, &request);
        going = play_request(player, &request, checks);
    }
    player->outcome.stopped = !going;
}

/* All that the rest of the replay depends on. Sums make it blind to how blocks are numbered. */
static uint64_t hash_state(const struct player *player)
{
    const struct allocator *allocator = &player->allocator;
    const struct block *blocks = allocator->blocks.items;
    uint64_t hash = 0;
    for (size_t id = 1; id < allocator->blocks.count; id++) {
        const struct block *block = &blocks[id];
        if (block->state == BLOCK_SPARE)
            continue;
        uint64_t age = block->state == BLOCK_FREE ? allocator->searches - block->idle_since : 0;
        uint64_t kind = (uint64_t)block->pool << 4 | (uint64_t)block->state << 2 |
                        (uint64_t)block->expandable << 1 | !block->lower;
        hash += hash_in(hash_in(hash_in(block->address, 0), block->size + (age << 40)),
                        (uint64_t)block->rank << 32 | kind);
    }
    for (size_t name = 0; name < player->blocks.count; name++)
        if (player->blocks.items[name])
            hash += hash_in(hash_in(name, 1), blocks[player->blocks.items[name]].address);
    const uint64_t rest[] = {allocator->outside,
                             allocator->asleep,
                             allocator->next_segment,
                             allocator->pools.count,
                             allocator->address_space_used,
                             player->growth,
                             player->segments,
                             player->paused,
                             player->retrying,
                             blocks[player->adopted].address,
                             player->recorded};
    for (size_t i = 0; i < COUNT_OF(rest); i++)
        hash = hash_in(hash, rest[i]);
    return hash;
}

/* An earlier place in the log, to which the state may come round again. */
struct checkpoint {
    size_t position;
    uint64_t state;
    uint64_t allocations, segments, flushes;
    uint64_t words_since, words_unhashed, patience;
};

/* From equal states, equal chunks lead to equal states: skips every further turn of the loop. */
static size_t skip_turns(struct player *player, const struct checkpoint *from, size_t position)
{
    const struct request_log *log = &player->requests->log;
    size_t period = position - from->position, end = position;
    while (end < log->order.count && log->order.items[end] == log->order.items[end - period])
        end++;
    uint64_t turns = (end - position) / period;
    player->outcome.allocations += turns * (player->outcome.allocations - from->allocations);
    player->outcome.segments += turns * (player->outcome.segments - from->segments);
    player->allocator.flushes += turns * (player->allocator.flushes - from->flushes);
    player->outcome.chunks_skipped += turns * period;
    return position + turns * period;
}

/* Brent's search for a cycle: the checkpoint moves up each time that twice as much log has gone
 * by without the state coming round to it. Returns where to go on from. */
static size_t look_for_repeats(struct player *player, struct checkpoint *checkpoint,
                               size_t position)
{
    const struct request_log *log = &player->requests->log;
    bool same_chunk = log->order.items[position] == log->order.items[checkpoint->position];
    bool overdue = checkpoint->words_since >= checkpoint->patience;
    if (checkpoint->words_unhashed < WORDS_PER_HASHED_BLOCK * player->allocator.blocks.count ||
        !(same_chunk || overdue))
        return position;
    checkpoint->words_unhashed = 0;
    uint64_t state = hash_state(player), patience = 2 * checkpoint->words_since;
    if (same_chunk && checkpoint->position && state == checkpoint->state) {
        position = skip_turns(player, checkpoint, position);
        patience = checkpoint->words_since;
    } else if (!overdue) {
        return position;
    }
    *checkpoint = (struct checkpoint){.position = position,
                                      .state = state,
                                      .allocations = player->outcome.allocations,
                                      .segments = player->outcome.segments,
                                      .flushes = player->allocator.flushes,
                                      .patience = patience};
    return position;
}

struct replay_outcome replay(const struct requests *requests, const struct replay_plan *plan)
{
    struct player player = {.requests = requests, .plan = plan};
    allocator_init(&player.allocator);
    player.allocator.ties = plan->ties;
    player.allocator.device_bytes = plan->device_bytes;
    player.allocator.never_refused = plan->checks;
    set_settings(&player, 0);

    const struct request_log *log = &requests->log;
    AUTO_FREE uint32_t *buffer = xrealloc(NULL, CHUNK_MOST_WORDS, sizeof *buffer);
    struct checkpoint checkpoint = {0};
    for (size_t position = 0; position < log->order.count && !player.outcome.stopped;) {
        uint32_t chunk = log->order.items[position++];
        play_chunk(&player, chunk, buffer);
        checkpoint.words_since += log->chunks.items[chunk].length;
        checkpoint.words_unhashed += log->chunks.items[chunk].length;
        if (position < log->order.count && !player.outcome.stopped && !plan->plays_repeats)
            position = look_for_repeats(&player, &checkpoint, position);
    }

    player.outcome.peak_reserved = player.allocator.peak_reserved;
    player.outcome.flushes = player.allocator.flushes;
    allocator_deinit(&player.allocator);
    ARRAY_FREE(&player.blocks);
    return player.outcome;
}
