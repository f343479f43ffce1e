/* shapes NAME COUNT
 *
 * Writes to $VRAMTRACE_OUTPUT the trace of a job in which one thing grows to COUNT, and prints how
 * many events it has. The allocator's model gives the addresses, so every replay runs to the end.
 */
#include <stdio.h>
#include <string.h>

#include "preload/base/hash.h"
#include "preload/output/events.h"
#include "preload/output/file.h"
#include "report/analysis/replay/allocator.h"

#define DEVICE_BYTES (UINT64_C(1) << 39)
#define CHANGING_BLOCKS 3000
#define SIZE_STRIDE 10368889 /* odd, so it comes to every size once */
#define BLOCKS_PER_FAILURE 20
#define STACK_FAN_OUT 10

struct job {
    struct event_writer writer;
    struct allocator allocator;
    struct moment moment;
    uint64_t events, draws;
    uint64_t lowest_address; /* CUDA hands out falling ones */
    uint32_t stack;
};

static uint64_t draw(struct job *job, uint64_t below)
{
    return (hash_pair(++job->draws, 1) >> 20) % below;
}

static const struct moment *next_moment(struct job *job)
{
    job->moment.microseconds = 10 * ++job->events;
    return &job->moment;
}

static uint32_t call_from(uint32_t caller, uint32_t line)
{
    return define_stack(caller, define_python_frame("serve", "server.py", line, NULL, NULL));
}

static uint32_t take(struct job *job, uint64_t bytes)
{
    struct allocator *allocator = &job->allocator;
    uint64_t reserved = allocator->reserved;
    uint64_t segment =
        settings_segment(&allocator->settings, settings_round(&allocator->settings, bytes));
    allocator->next_segment = job->lowest_address - segment;
    uint32_t id = allocator_take(allocator, 0, bytes);
    const struct block *block = &allocator->blocks.items[id];
    struct site site = {.bytes = segment, .stack = job->stack, .layer = TRACE_LAYER_TORCH_SEGMENT};
    if (allocator->reserved > reserved) {
        job->lowest_address -= segment;
        events_alloc(&job->writer, next_moment(job), block->address, &site,
                     &(struct shape_key){.requested = segment, .rank = -1}, NULL);
    }
    site.bytes = block->size;
    site.layer = TRACE_LAYER_TORCH_TENSOR;
    events_alloc(&job->writer, next_moment(job), block->address, &site,
                 &(struct shape_key){.requested = bytes, .rank = -1}, NULL);
    return id;
}

static void give_back(struct job *job, uint32_t id)
{
    events_free(&job->writer, next_moment(job), SPACE_TORCH,
                job->allocator.blocks.items[id].address, 0);
    allocator_give_back(&job->allocator, id);
}

static void changing(struct job *job, uint64_t events)
{
    uint32_t live[CHANGING_BLOCKS] = {0};
    while (job->events < events) {
        uint32_t *block = &live[draw(job, CHANGING_BLOCKS)];
        if (*block)
            give_back(job, *block);
        *block = take(job, 1 + job->events * SIZE_STRIDE % (16 * MIB));
    }
}

/* Before each failure more blocks stay, with gaps between them. */
static void failures(struct job *job, uint64_t count)
{
    struct site site = {
        .bytes = DEVICE_BYTES, .stack = job->stack, .layer = TRACE_LAYER_TORCH_TENSOR};
    for (uint64_t failure = 0; failure < count; failure++) {
        for (int i = 0; i < BLOCKS_PER_FAILURE; i++) {
            uint32_t passing = take(job, 512 + draw(job, 8192));
            take(job, 512 + draw(job, 8192));
            give_back(job, passing);
        }
        events_failed(&job->writer, next_moment(job), &site,
                      &(struct shape_key){.requested = site.bytes, .rank = -1});
    }
}

static void segments(struct job *job, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        take(job, 12 * MIB);
}

/* The stacks are the leaves of a tree of calls. */
static void stacks(struct job *job, uint64_t count)
{
    ARRAY(uint32_t) tree = {0};
    *ARRAY_PUSH(&tree) = job->stack;
    for (uint32_t i = 0; i < count; i++) {
        job->stack = call_from(tree.items[i / STACK_FAN_OUT], i + 2);
        *ARRAY_PUSH(&tree) = job->stack;
        take(job, 512 + draw(job, 65536));
    }
    ARRAY_FREE(&tree);
}

/* All are live at once, and then go in no order. */
static void tensors(struct job *job, uint64_t count)
{
    AUTO_FREE uint32_t *live = xcalloc(count, sizeof *live);
    for (uint64_t i = 0; i < count; i++)
        live[i] = take(job, 512 + draw(job, 2048));
    while (count) {
        uint32_t *block = &live[draw(job, count)];
        give_back(job, *block);
        *block = live[--count];
    }
}

static const struct {
    const char *name;
    void (*run)(struct job *job, uint64_t count);
} shapes[] = {
    {"changing", changing}, {"failures", failures}, {"segments", segments},
    {"stacks", stacks},     {"tensors", tensors},
};

static bool begin(struct job *job)
{
    if (!file_open() || !definitions_open() || !events_init(&job->writer, 0))
        return false;
    define_record(TRACE_DEVICE, FIELDS(0, define_text("Generated"), 0, DEVICE_BYTES, 8, 0));
    define_record(TRACE_FACT, FIELDS(TRACE_FACT_TORCH, define_text("2.16.0")));
    allocator_init(&job->allocator);
    allocator_add_arena(&job->allocator, false);
    job->moment.thread = 1;
    job->lowest_address = UINT64_C(1) << 46;
    job->stack = call_from(0, 1);
    return true;
}

int main(int count, char **arguments)
{
    static struct job job;
    for (size_t i = 0; count == 3 && i < COUNT_OF(shapes); i++) {
        if (strcmp(arguments[1], shapes[i].name) != 0 || !begin(&job))
            continue;
        shapes[i].run(&job, strtoull(arguments[2], NULL, 10));
        printf("%llu\n", (unsigned long long)job.events);
        return !file_close(TRACE_EXITED, 0);
    }
    fputs("usage: shapes changing|failures|segments|stacks|tensors COUNT\n", stderr);
    return 2;
}
