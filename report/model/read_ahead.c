#include "report/model/read_ahead.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#include "report/base/memory.h"
#include "report/base/processors.h"

#define BATCHES_BEFORE_A_THREAD 64
/* Batches change hands by the tray, so that neither side sleeps and wakes for each. */
#define TRAY_BATCHES 16
#define TRAYS 4

struct belt {
    void (*make)(void *context, struct batch *batch);
    void *context;
    sem_t empty, full;
    struct batch trays[TRAYS][TRAY_BATCHES];
};

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

static void *fill_trays(void *state)
{
    struct belt *belt = state;
    bool more = true;
    for (size_t tray = 0; more; tray = (tray + 1) % TRAYS) {
        wait_for(&belt->empty);
        for (size_t i = 0; more && i < TRAY_BATCHES; i++) {
            belt->make(belt->context, &belt->trays[tray][i]);
            more = belt->trays[tray][i].count;
        }
        sem_post(&belt->full);
    }
    return NULL;
}

static void empty_trays(struct belt *belt, void (*take)(void *context, struct batch *batch))
{
    for (size_t tray = 0;; tray = (tray + 1) % TRAYS) {
        wait_for(&belt->full);
        for (size_t i = 0; i < TRAY_BATCHES; i++) {
            if (!belt->trays[tray][i].count)
                return;
            take(belt->context, &belt->trays[tray][i]);
        }
        sem_post(&belt->empty);
    }
}

/* False, with nothing read, where there is no thread to be had. */
static bool read_rest(void (*make)(void *context, struct batch *batch),
                      void (*take)(void *context, struct batch *batch), void *context)
{
    AUTO_FREE struct belt *belt = xcalloc(1, sizeof *belt);
    belt->make = make;
    belt->context = context;
    sem_init(&belt->empty, 0, TRAYS);
    sem_init(&belt->full, 0, 0);
    pthread_t thread;
    bool has_thread = spare_processors() && !pthread_create(&thread, NULL, fill_trays, belt);
    if (has_thread) {
        empty_trays(belt, take);
        pthread_join(thread, NULL);
    }
    sem_destroy(&belt->empty);
    sem_destroy(&belt->full);
    return has_thread;
}

void read_ahead(void (*make)(void *context, struct batch *batch),
                void (*take)(void *context, struct batch *batch), void *context)
{
    struct batch batch;
    for (size_t done = 0; done != BATCHES_BEFORE_A_THREAD || !read_rest(make, take, context);
         done++) {
        make(context, &batch);
        if (!batch.count)
            return;
        take(context, &batch);
    }
}
