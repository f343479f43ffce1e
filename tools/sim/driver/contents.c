#include "tools/sim/driver/contents.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "tools/sim/driver/warnings.h"

/* The host memory that large ranges may take together. Beyond it the longest unused go. */
#define MOST_KEPT ((size_t)512 << 20)

#define CONTENTS_LOCKED                                                                            \
    __attribute__((cleanup(contents_unlock), unused)) int locked_ = contents_lock()

struct range {
    uintptr_t start, end;
    enum contents contents;
    bool is_unread;            /* since it was cleared */
    struct range *prev, *next; /* among the large ones */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *written;       /* a search tree of ranges that don't overlap */
static struct range *large; /* the longest unused first */
static size_t large_bytes;
/* What this thread has cleared since its last foreign kernel, or the latest of that. */
static __thread uintptr_t cleared[8];
static __thread size_t cleared_count;
/* What the next kernel may overwrite: ranges of more than `spared` bytes. */
static struct {
    _Atomic size_t spared;
    struct range *ranges;
} exposed = {.spared = SIZE_MAX};

int contents_lock(void)
{
    return pthread_mutex_lock(&mutex);
}

void contents_unlock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

/* Ranges that overlap compare as equal. */
static int compare_ranges(const void *left_item, const void *right_item)
{
    const struct range *left = left_item, *right = right_item;
    return (left->start >= right->end) - (right->start >= left->end);
}

static struct range *find_overlap(struct range range)
{
    struct range **found = range.start < range.end ? tfind(&range, &written, compare_ranges) : NULL;
    return found ? *found : NULL;
}

static bool is_large(const struct range *range)
{
    return range->end - range->start > SIM_LARGEST_COPY;
}

static void insert(uintptr_t start, uintptr_t end, enum contents contents)
{
    struct range *node = start < end ? malloc(sizeof(*node)) : NULL;
    if (!node)
        return;
    *node = (struct range){.start = start, .end = end, .contents = contents};
    if (!tsearch(node, &written, compare_ranges)) {
        free(node);
    } else if (is_large(node)) {
        DL_APPEND(large, node);
        large_bytes += end - start;
    }
}

static struct range take(struct range *node)
{
    struct range range = *node;
    tdelete(node, &written, compare_ranges);
    if (is_large(node)) {
        DL_DELETE(large, node);
        large_bytes -= range.end - range.start;
    }
    free(node);
    return range;
}

static void wipe(uintptr_t start, uintptr_t end)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t first = (start + page - 1) / page * page, last = end / page * page;
    if (end - start > SIM_LARGEST_COPY &&
        madvise((void *)first, last - first, MADV_DONTNEED) == 0) {
        memset((void *)last, 0, end - last);
        end = first;
    }
    memset((void *)start, 0, end - start);
}

/* Takes one range's overlap with `wanted` off the record. False where there is none. */
static bool cut_out(struct range wanted, struct range *overlap)
{
    struct range *node = find_overlap(wanted);
    if (!node)
        return false;
    struct range old = take(node);
    overlap->start = old.start > wanted.start ? old.start : wanted.start;
    overlap->end = old.end < wanted.end ? old.end : wanted.end;
    insert(old.start, overlap->start, old.contents);
    insert(overlap->end, old.end, old.contents);
    return true;
}

void vramtrace_sim_mark(const void *address, size_t size, enum contents contents)
{
    struct range marked = {.start = (uintptr_t)address, .end = (uintptr_t)address + size};
    CONTENTS_LOCKED;
    for (struct range overlap; cut_out(marked, &overlap);)
        if (contents == CONTENTS_UNKNOWN)
            wipe(overlap.start, overlap.end);
    if (contents != CONTENTS_UNKNOWN)
        insert(marked.start, marked.end, contents);
    struct range *copy =
        contents != CONTENTS_UNKNOWN && size > exposed.spared ? malloc(sizeof(*copy)) : NULL;
    if (copy) {
        *copy = marked;
        LL_PREPEND(exposed.ranges, copy);
    }
    while (large_bytes > MOST_KEPT) {
        struct range oldest = take(large); // NOLINT(clang-analyzer-unix.Malloc): it is unlisted
        wipe(oldest.start, oldest.end);
    }
}

void vramtrace_sim_distrust(const void *address, size_t size)
{
    struct range rest = {.start = (uintptr_t)address, .end = (uintptr_t)address + size};
    CONTENTS_LOCKED;
    for (struct range overlap = rest; find_overlap(rest); rest.start = overlap.end) {
        /* Narrows down to the lowest range that overlaps. */
        struct range lowest = rest;
        for (struct range *node; (node = find_overlap(lowest)); lowest.end = node->start)
            overlap = *node;
        struct range part = {.start = rest.start,
                             .end = overlap.end < rest.end ? overlap.end : rest.end};
        cut_out(part, &overlap);
        insert(overlap.start, overlap.end, CONTENTS_INEXACT);
    }
}

static struct range *range_holding(uintptr_t address)
{
    return find_overlap((struct range){.start = address, .end = address + 1});
}

enum contents vramtrace_sim_contents(const void *address, size_t size)
{
    if (!vramtrace_sim_is_device(address))
        return CONTENTS_EXACT;
    struct range wanted = {.start = (uintptr_t)address, .end = (uintptr_t)address + size};
    CONTENTS_LOCKED;
    if (!find_overlap(wanted))
        return CONTENTS_UNKNOWN;
    enum contents least = CONTENTS_EXACT;
    while (wanted.start < wanted.end) {
        struct range *node = range_holding(wanted.start);
        if (!node)
            return CONTENTS_INEXACT;
        node->is_unread = false;
        if (is_large(node)) {
            DL_DELETE(large, node);
            DL_APPEND(large, node);
        }
        least = least_known(least, node->contents);
        wanted.start = node->end;
    }
    return least;
}

void vramtrace_sim_doubt(const void *address)
{
    CONTENTS_LOCKED;
    struct range *node = range_holding((uintptr_t)address);
    if (node)
        node->contents = CONTENTS_INEXACT;
}

void vramtrace_sim_mark_cleared(const void *address, size_t size)
{
    vramtrace_sim_mark(address, size, CONTENTS_UNKNOWN);
    vramtrace_sim_mark(address, size, CONTENTS_EXACT);
    CONTENTS_LOCKED;
    struct range *node = range_holding((uintptr_t)address);
    if (node)
        node->is_unread = true;
    cleared[cleared_count++ % COUNT_OF(cleared)] = (uintptr_t)address;
}

void vramtrace_sim_expect_foreign_kernels(size_t spared)
{
    if (spared < exposed.spared)
        exposed.spared = spared;
}

void contents_forget_exposed(void)
{
    if (exposed.spared == SIZE_MAX || vramtrace_sim_hints()->is_running)
        return;
    CONTENTS_LOCKED;
    while (exposed.ranges) {
        struct range *range = exposed.ranges;
        exposed.ranges = range->next;
        for (struct range overlap; cut_out(*range, &overlap);)
            wipe(overlap.start, overlap.end);
        free(range);
    }
}

void contents_see_launch(void)
{
    contents_forget_exposed();
    if (exposed.spared != SIZE_MAX && !vramtrace_sim_hints()->is_running)
        warn_of_foreign_selection();
    if (!cleared_count || vramtrace_sim_hints()->is_running)
        return;
    CONTENTS_LOCKED;
    for (size_t i = 0; i < cleared_count && i < COUNT_OF(cleared); i++) {
        struct range *node = range_holding(cleared[i]);
        if (node && node->is_unread)
            node->contents = CONTENTS_INEXACT;
    }
    cleared_count = 0;
}
