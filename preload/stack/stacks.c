#include "preload/stack/stacks.h"

#include <stdlib.h>
#include <string.h>

#include "preload/base/hash.h"
#include "preload/python/python.h"
#include "preload/stack/resolve.h"
#include "preload/symbols.h"

/* A cache that reaches one of these starts again. */
#define REMEMBERED_STACKS 24000
#define RECORD_WORDS (3 << 17)
/* How many stacks may share a key. */
#define LONGEST_CHAIN 64

#define CACHE_LINE 64
#define PREFETCHED_LINES 5

/* A whole stack, as the Python frames that it has and the checks that tell its native ones. */
struct native_record {
    uint64_t python_key;             /* of its frames and origin, when it was last seen */
    struct native_record *successor; /* the one that came next last time */
    struct site_hint hint;
    uint32_t stack;
    uint32_t next; /* with the same key: in words from the start of the records, plus one; or 0 */
    uint16_t check_count;
    uint8_t allocator, module_frame;
    slot_check checks[];
};

struct stack_checks stack_checks;

static COLD void count_check(uint32_t cached, uint32_t unwound)
{
    __atomic_fetch_add(&stack_checks.compared, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&stack_checks.different, cached != unwound, __ATOMIC_RELAXED);
}

/* In `python`, the value is the stack and the extra is its module's frame. */
static COLD struct captured_stack learn_python(struct stack_cache *cache, uint64_t key,
                                               uint32_t caller)
{
    struct captured_stack stack = resolve_python(cache, caller);
    struct map_entry *entry = map_add_within(&cache->python, REMEMBERED_STACKS, key, stack.number);
    if (entry)
        entry->extra = stack.module_frame;
    return stack;
}

static inline struct captured_stack python_stack(struct stack_cache *cache, uint64_t hash,
                                                 uint32_t caller)
{
    if (!hash)
        return (struct captured_stack){.number = caller};
    unsigned generation = python_generation() + ACQUIRE(overflow_generation);
    if (UNLIKELY(generation != cache->python_generation)) {
        map_deinit(&cache->python);
        cache->python_generation = generation;
    }
    uint64_t key = hash_key(hash + 2 * (uint64_t)caller);
    const struct map_entry *entry = map_find(&cache->python, key);
    if (UNLIKELY(!entry))
        return learn_python(cache, key, caller);
    if (UNLIKELY(stack_checks.is_on))
        count_check(entry->value, resolve_python(cache, caller).number);
    return (struct captured_stack){.number = entry->value, .module_frame = (uint8_t)entry->extra};
}

uint32_t stack_capture_python(struct stack_cache *cache, uint32_t caller)
{
    return python_stack(cache, python_frames_hash(), caller).number;
}

struct captured_stack stack_capture_frames(struct stack_cache *cache)
{
    return python_stack(cache, python_frames_hash(), 0);
}

static void forget_native(struct stack_cache *cache)
{
    map_deinit(&cache->native);
    cache->records_used = 0;
    cache->previous = NULL;
}

/* In `native`, the value is the first record of a chain and the extra is the chain's length. */
static struct native_record *remember_native(struct stack_cache *cache, uint64_t key,
                                             const struct resolved_stack *resolved)
{
    size_t bytes = sizeof(struct native_record) + resolved->check_count * sizeof(slot_check);
    size_t words = (bytes + sizeof *cache->records - 1) / sizeof *cache->records;
    if (cache->records_used + words > RECORD_WORDS || cache->native.count >= REMEMBERED_STACKS)
        forget_native(cache);
    if (!cache->records && !(cache->records = malloc(RECORD_WORDS * sizeof *cache->records)))
        return NULL;
    struct map_entry *chain = map_find(&cache->native, key) ?: map_add(&cache->native, key, 0);
    if (!chain)
        return NULL;
    if (chain->extra == LONGEST_CHAIN)
        chain->value = chain->extra = 0;
    struct native_record *record = (struct native_record *)&cache->records[cache->records_used];
    *record = (struct native_record){
        .stack = resolved->stack.number,
        .next = chain->value,
        .check_count = (uint16_t)resolved->check_count,
        .allocator = resolved->stack.allocator,
    };
    memcpy(record->checks, resolved->checks, resolved->check_count * sizeof *record->checks);
    chain->value = cache->records_used + 1;
    chain->extra++;
    cache->records_used += (uint32_t)words;
    return record;
}

static struct native_record *find_native(const struct stack_cache *cache, uint64_t key,
                                         const uintptr_t *origin)
{
    const struct map_entry *chain = map_find(&cache->native, key);
    for (uint32_t next = chain ? chain->value : 0; next;) {
        struct native_record *record = (struct native_record *)&cache->records[next - 1];
        if (slots_match(origin, record->checks, record->check_count))
            return record;
        next = record->next;
    }
    return NULL;
}

static COLD void check(struct stack_cache *cache, const struct native_record *record,
                       const uintptr_t *origin, uint32_t caller, bool has_python)
{
    caller = resolve_python(cache, caller).number;
    count_check(record->stack, resolve_native(cache, origin, caller, has_python).stack.number);
}

/* The program runs for microseconds before it allocates again, and evicts much of the processor's
 * cache in a step. Fetching the likely next record now hides the wait for it. */
static inline struct captured_stack use(struct stack_cache *cache, struct native_record *record)
{
    cache->previous = record;
    for (int line = 0; line < PREFETCHED_LINES; line++)
        __builtin_prefetch((const void *)((uintptr_t)record->successor + line * CACHE_LINE));
    return (struct captured_stack){record->stack, record->allocator, record->module_frame,
                                   &record->hint};
}

static __attribute__((noinline)) struct captured_stack
capture_unforeseen(struct stack_cache *cache, const uintptr_t *origin, uint32_t caller,
                   uint64_t python_hash, uint64_t python_key)
{
    struct captured_stack python = python_stack(cache, python_hash, caller);
    uint64_t key =
        hash_key(hash_pair((uintptr_t)origin, (uint64_t)python.number << 1 | !python_hash));
    struct native_record *record = find_native(cache, key, origin);
    if (UNLIKELY(!record)) {
        struct resolved_stack resolved = resolve_native(cache, origin, python.number, python_hash);
        resolved.stack.module_frame = python.module_frame;
        if (!resolved.check_count || !(record = remember_native(cache, key, &resolved)))
            return resolved.stack;
    } else if (UNLIKELY(stack_checks.is_on)) {
        check(cache, record, origin, caller, python_hash);
    }
    record->python_key = python_key;
    record->module_frame = python.module_frame;
    if (cache->previous)
        cache->previous->successor = record;
    return use(cache, record);
}

static inline void forget_native_if_stale(struct stack_cache *cache)
{
    unsigned generation = unload_count() + ACQUIRE(overflow_generation);
    if (UNLIKELY(generation != cache->native_generation)) {
        forget_native(cache);
        map_deinit(&cache->frames);
        cache->native_generation = generation;
    }
}

uint32_t stack_capture_native(struct stack_cache *cache, const uintptr_t *origin, uint32_t caller)
{
    forget_native_if_stale(cache);
    bool has_python = python_frames_hash();
    uint64_t key = hash_key(hash_pair((uintptr_t)origin, (uint64_t)caller << 1 | !has_python));
    const struct native_record *record = find_native(cache, key, origin);
    if (record)
        return record->stack;
    struct resolved_stack resolved = resolve_native(cache, origin, caller, has_python);
    if (resolved.check_count)
        remember_native(cache, key, &resolved);
    return resolved.stack.number;
}

struct captured_stack stack_capture(struct stack_cache *cache, const uintptr_t *origin,
                                    uint32_t caller)
{
    forget_native_if_stale(cache);
    uint64_t python_hash = python_frames_hash();
    uint64_t python_key =
        hash_pair(python_hash ^ (uintptr_t)origin, (uint64_t)python_generation() << 32 | caller);
    struct native_record *record = LIKELY(cache->previous) ? cache->previous->successor : NULL;
    if (!record || record->python_key != python_key ||
        !slots_match(origin, record->checks, record->check_count))
        return capture_unforeseen(cache, origin, caller, python_hash, python_key);
    if (UNLIKELY(stack_checks.is_on))
        check(cache, record, origin, caller, python_hash);
    return use(cache, record);
}
