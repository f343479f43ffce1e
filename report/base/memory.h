/* Heap memory and growing arrays. When the heap runs out, these say so and exit with status 2. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *xvasprintf(const char *format,
                                                                        va_list arguments);

__attribute__((returns_nonnull)) FILE *xopen_memstream(char **text, size_t *size);

/* `AUTO_FREE char *text = ...;` frees the pointer when it leaves its scope. */
#define AUTO_FREE __attribute__((cleanup(free_pointee)))
static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

/* A growing array. All zeros is an empty one, and growing may move the items. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* The item at `index`, as a pointer. The array grows to hold it, and new items are zeros. */
#define ARRAY_AT(array, index)                                                                     \
    ({                                                                                             \
        __auto_type array_ = (array);                                                              \
        size_t index_ = (index);                                                                   \
        if (__builtin_expect(index_ >= array_->count, 0))                                          \
            array_->items = array_extend(array_->items, &array_->count, &array_->capacity,         \
                                         index_ + 1, sizeof(__typeof__(*array_->items)));          \
        &array_->items[index_];                                                                    \
    })

/* A new item of zeros at the end, as a pointer. */
#define ARRAY_PUSH(array)                                                                          \
    ({                                                                                             \
        __auto_type pushed_ = (array);                                                             \
        size_t end_ = pushed_->count;                                                              \
        if (__builtin_expect(end_ < pushed_->capacity, 1))                                         \
            __builtin_memset(&pushed_->items[pushed_->count++], 0,                                 \
                             sizeof(__typeof__(*pushed_->items)));                                 \
        else                                                                                       \
            pushed_->items = array_extend(pushed_->items, &pushed_->count, &pushed_->capacity,     \
                                          end_ + 1, sizeof(__typeof__(*pushed_->items)));          \
        &pushed_->items[end_];                                                                     \
    })

/* Starts to fetch an item, which need not exist. With a million blocks each one is a cache miss. */
#define ARRAY_EXPECT(array, index)                                                                 \
    __builtin_prefetch((const void *)((uintptr_t)(array)->items + (index) * sizeof *(array)->items))

#define ARRAY_FOREACH(item, array)                                                                 \
    for (__typeof__(*(array)->items) *(item) = (array)->items;                                     \
         (item) && (item) < (array)->items + (array)->count; (item)++)

#define ARRAY_SORT(array, compare)                                                                 \
    sort_items((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare)

/* By a uint64_t member, rising, and in time that is linear in the count. Equal ones keep their
 * order. */
#define ARRAY_SORT_BY(array, member)                                                               \
    sort_by_key((array)->items, (array)->count, sizeof *(array)->items,                            \
                offsetof(__typeof__(*(array)->items), member))

#define ARRAY_FREE(array)                                                                          \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

/* -1, 0 or 1, for sorting. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* Defines a function for ARRAY_SORT. `order` compares `a` and `b`, which point to items. */
#define COMPARATOR(name, type, order)                                                              \
    static int name(const void *left, const void *right)                                           \
    {                                                                                              \
        __typeof__(type) const *a = left, *b = right;                                              \
        return order;                                                                              \
    }

__attribute__((returns_nonnull)) void *array_extend(void *items, size_t *count, size_t *capacity,
                                                    size_t new_count, size_t item_size);
void sort_items(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
void sort_by_key(void *items, size_t count, size_t size, size_t key_offset);
