/* A library that loads a model may hand the copying to threads, whose stacks have none of the
 * user's lines. So a thread that is started for that has its stacks put under its starter's. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "preload/libc/next.h"
#include "preload/session.h"

/* A pool starts its threads a few calls below the loader. */
#define FRAMES_SEARCHED 24

FIND_AT_LOAD(pthread_create)

struct start {
    void *(*routine)(void *);
    void *argument;
    uint32_t starter;
};

struct search {
    struct python_frame frames[FRAMES_SEARCHED];
    struct python_place place;
};

static bool is_loader(const char *qualified_name)
{
    const char *dot = strrchr(qualified_name, '.');
    FOR_EACH_FRAMEWORK_WITH (row, loader_function)
        if (!strcmp(dot ? dot + 1 : qualified_name, (*row)->loader_function))
            return true;
    return false;
}

static bool capture_if_loading(struct device *device, void *stack)
{
    struct search *search = python_frames_hash() ? malloc(sizeof *search) : NULL;
    size_t count = search ? python_frames(search->frames, FRAMES_SEARCHED) : 0;
    for (size_t i = 0; i < count; i++) {
        if (python_describe(&search->frames[i], &search->place) &&
            is_loader(search->place.function)) {
            *(uint32_t *)stack = stack_capture_python(&device->stacks, 0);
            break;
        }
    }
    free(search);
    return true;
}

static void *run(void *data)
{
    struct start start = *(struct start *)data;
    free(data);
    this_thread.starter = start.starter;
    return start.routine(start.argument);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    uint32_t starter = 0;
    session_visit_devices(0, capture_if_loading, &starter);
    struct start *start = starter ? malloc(sizeof *start) : NULL;
    if (!start)
        return NEXT(pthread_create)(thread, attributes, routine, argument);
    *start = (struct start){routine, argument, starter};
    int error = NEXT(pthread_create)(thread, attributes, run, start);
    if (error)
        free(start);
    return error;
}
