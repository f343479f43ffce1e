#include "preload/output/keeper.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

#include "preload/base/descriptor.h"
#include "preload/base/lock.h"
#include "preload/base/signals.h"

static struct keeper {
    struct lock lock;
    sem_t asked, done;
    aside_work *work;
    void *data;
} keeper;

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

static void *serve(void *unused)
{
    descriptors_unshare(0);
    for (;;) {
        wait_for(&keeper.asked);
        keeper.work(keeper.data);
        sem_post(&keeper.done);
    }
    return unused;
}

bool keeper_start(void)
{
    keeper = (struct keeper){0};
    sem_init(&keeper.asked, 0, 0);
    sem_init(&keeper.done, 0, 0);
    /* Not NO_SIGNALS(): setuid() waits for every thread to handle one of libc's own. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = !pthread_create(&(pthread_t){0}, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

void keeper_run(aside_work *work, void *data)
{
    int error_number = errno;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    {
        NO_SIGNALS();
        HOLD(&keeper.lock);
        keeper.work = work;
        keeper.data = data;
        sem_post(&keeper.asked);
        wait_for(&keeper.done);
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = error_number;
}
