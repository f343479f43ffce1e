/* The parts of replay that exist for speed, each against the slow and obvious way. */
#include "tests/unit/unit.h"

#include "report/analysis/replay/replay.h"
#include "report/read/ranges.h"

static uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    *seed = hash_in(*seed, 1);
    return *seed % limit;
}

static bool sorts_before(const struct block *left, const struct block *right)
{
    return (COMPARE(left->size, right->size)
                ?: COMPARE(left->rank, right->rank) ?: COMPARE(left->address, right->address)) < 0;
}

static void free_set_finds_the_best_fit(void **state)
{
    (void)state;
    enum {
        BLOCKS = 300
    };
    static struct block blocks[BLOCKS];
    static struct free_set set;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint32_t id = 1 + (uint32_t)random_below(&seed, BLOCKS - 1);
        uint64_t size = (1 + random_below(&seed, 200)) * 512 << random_below(&seed, 3) * 15;
        if (blocks[id].state == BLOCK_FREE) {
            free_set_remove(&set, blocks, id);
            blocks[id].state = BLOCK_SPARE;
        } else {
            blocks[id] = (struct block){.size = size,
                                        .address = hash_in(id, 0),
                                        .rank = (uint32_t)random_below(&seed, 3),
                                        .state = BLOCK_FREE};
            free_set_insert(&set, blocks, id);
        }
        uint32_t best = 0, second = 0;
        for (uint32_t other = 1; other < BLOCKS; other++) {
            if (blocks[other].state != BLOCK_FREE || blocks[other].size < size)
                continue;
            if (!best || sorts_before(&blocks[other], &blocks[best]))
                second = best, best = other;
            else if (!second || sorts_before(&blocks[other], &blocks[second]))
                second = other;
        }
        assert_int_equal(free_set_find(&set, blocks, size), best);
        if (best)
            assert_int_equal(free_set_next(&set, blocks, best), second);
    }
}

static void ranges_match_a_map_of_every_address(void **state)
{
    (void)state;
    enum {
        ADDRESSES = 200
    };
    uint32_t streams[ADDRESSES] = {0}; /* 0 where there is no range */
    struct ranges ranges = {0};
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        uint64_t start = random_below(&seed, ADDRESSES - 20), end = start + random_below(&seed, 20);
        uint32_t stream = (uint32_t)random_below(&seed, 3);
        if (stream)
            ranges_add(&ranges,
                       (struct range){start, end, .stream = stream, .expandable = round % 2});
        else
            ranges_remove(&ranges, start, end);
        for (uint64_t address = 0; address < ADDRESSES; address++) {
            streams[address] = address >= start && address < end ? stream : streams[address];
            const struct range *range = ranges_find(&ranges, address);
            assert_int_equal(range ? range->stream : 0, streams[address]);
        }
    }
    ranges_deinit(&ranges);
}

static struct request random_request(uint64_t *seed)
{
    struct request request = {.kind = random_below(seed, 2) ? REQUEST_ALLOC : REQUEST_FREE,
                              .name = (uint32_t)random_below(seed, (1 << 24) + (1 << 20)),
                              .arena = (uint32_t)random_below(seed, 70)};
    if (request.kind == REQUEST_ALLOC) {
        request.size = random_below(seed, 5 * GIB);
        request.address = random_below(seed, UINT32_MAX) * 512;
    }
    return request;
}

static void a_reel_that_outgrows_memory_reads_back(void **state)
{
    (void)state;
    static struct request_log log;
    static uint32_t buffer[CHUNK_MOST_WORDS];
    log.memory_used = LOG_MEMORY - MIB;
    uint64_t writing = 3, reading = 3, left = 300000;
    for (uint64_t i = 0; i < left; i++)
        request_log_write(&log, random_request(&writing));
    request_log_finish(&log);
    assert_true(log.file_size > MIB && log.memory_used <= LOG_MEMORY);
    ARRAY_FOREACH (chunk, &log.order) {
        const uint32_t *words = request_log_chunk(&log, *chunk, buffer);
        for (const uint32_t *end = words + log.chunks.items[*chunk].length; words < end; left--) {
            struct request read, written = random_request(&reading);
            words = request_log_read(words, &read);
            assert_true(read.kind == written.kind && read.name == written.name &&
                        read.arena == written.arena && read.size == written.size &&
                        read.address == written.address);
        }
    }
    assert_int_equal(left, 0);
    request_log_deinit(&log);
}

/* Steps that repeat, whose blocks outlive them. The leak, the larger step and the flush of the
 * cache each break a cycle. */
static void write_loop(struct requests *requests, uint64_t seed, uint32_t length)
{
    enum {
        NAMES = 40,
        REQUESTS = 1000000
    };
    bool live[NAMES] = {false};
    uint32_t steps = REQUESTS / length;
    for (uint32_t step = 0; step < steps; step++) {
        uint64_t sizes = seed, scale = step == steps / 2 ? 3 : 1;
        for (uint32_t i = 0; i < length; i++) {
            uint32_t name = (uint32_t)random_below(&sizes, NAMES);
            uint64_t size = scale * random_below(&sizes, UINT64_C(1024) << name % 18);
            request_log_write(&requests->log,
                              (struct request){.kind = live[name] ? REQUEST_FREE : REQUEST_ALLOC,
                                               .name = name,
                                               .size = live[name] ? 0 : size});
            live[name] = !live[name];
        }
        if (step == steps / 4)
            request_log_write(
                &requests->log,
                (struct request){.kind = REQUEST_ALLOC, .name = NAMES, .size = 90 * MIB});
        if (step == steps / 8)
            request_log_write(&requests->log, (struct request){.kind = REQUEST_EMPTY_CACHE});
    }
    request_log_finish(&requests->log);
}

static void skipping_repeats_changes_nothing(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "", "expandable_segments:True", "max_split_size_mb:20",
        "garbage_collection_threshold:0.3,per_process_memory_fraction:0.9"};
    static const uint32_t lengths[] = {7, 500, 9000};
    static struct requests requests;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        requests = (struct requests){.device_bytes = UNLIMITED_MEMORY};
        *ARRAY_PUSH(&requests.settings) = settings_default();
        request_log_write(&requests.log, (struct request){.kind = REQUEST_ARENA});
        write_loop(&requests, i, lengths[i]);
        assert_true(requests.log.chunks.count < requests.log.order.count * 2 / 3);
        for (size_t j = 0; j < COUNT_OF(texts); j++) {
            struct settings settings = settings_default();
            assert_true(settings_parse(&settings, texts[j], &(struct error){0}));
            struct replay_plan plan = {.settings = &settings, .device_bytes = 1500 * MIB};
            struct replay_outcome fast = replay(&requests, &plan);
            plan.plays_repeats = true;
            struct replay_outcome slow = replay(&requests, &plan);
            assert_int_equal(fast.stopped, slow.stopped);
            assert_int_equal(fast.peak_reserved, slow.peak_reserved);
            assert_int_equal(fast.allocations, slow.allocations);
            assert_int_equal(fast.flushes, slow.flushes);
            assert_int_equal(slow.chunks_skipped, 0);
            assert_true(j || fast.chunks_skipped);
        }
        request_log_deinit(&requests.log);
        ARRAY_FREE(&requests.settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(free_set_finds_the_best_fit),
        cmocka_unit_test(ranges_match_a_map_of_every_address),
        cmocka_unit_test(a_reel_that_outgrows_memory_reads_back),
        cmocka_unit_test(skipping_repeats_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
