#include "drainer.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

/* The fastest target fills a sixth of the ring in the longest nap, which a smaller ring shortens.
 */
#define SHORTEST_NAP 0.001
#define LONGEST_NAP 0.01
/* Few enough to be still in a cache when they are read, and when their blocks are used again. */
#define BYTES_A_NAP (256 << 10)

static void *drain_forever(void *argument)
{
    struct drainer *drainer = argument;
    double nap = SHORTEST_NAP;
    pthread_mutex_lock(&drainer->lock);
    while (drainer->running) {
        uint64_t most = 0;
        double longest = LONGEST_NAP;
        for (size_t i = 0; i < drainer->attachments.count; i++) {
            uint64_t bytes = attachment_drain(drainer->attachments.items[i]);
            most = MAX(most, bytes);
            longest = MIN(longest, LONGEST_NAP * drainer->attachments.items[i]->plan.budget.share);
        }
        nap = most > BYTES_A_NAP ? nap * BYTES_A_NAP / (double)most : nap * 1.25;
        nap = MAX(MIN(nap, longest), SHORTEST_NAP);
        double end = clock_now() + nap;
        struct timespec until = {(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
        pthread_cond_clockwait(&drainer->changed, &drainer->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&drainer->lock);
    return NULL;
}

struct error *drainer_start(struct drainer *drainer)
{
    pthread_mutex_init(&drainer->lock, NULL);
    pthread_cond_init(&drainer->changed, NULL);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    drainer->running = true;
    int failure = pthread_create(&drainer->thread, NULL, drain_forever, drainer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return NULL;
    drainer->running = false;
    errno = failure;
    return error_system("cannot start a thread");
}

void drainer_stop(struct drainer *drainer)
{
    if (drainer->running) {
        pthread_mutex_lock(&drainer->lock);
        drainer->running = false;
        pthread_cond_signal(&drainer->changed);
        pthread_mutex_unlock(&drainer->lock);
        pthread_join(drainer->thread, NULL);
    }
    vec_deinit(&drainer->attachments);
}

struct error *drainer_add(struct drainer *drainer, struct attachment *attachment)
{
    pthread_mutex_lock(&drainer->lock);
    struct error *error = VEC_PUSH(&drainer->attachments, attachment);
    pthread_cond_signal(&drainer->changed);
    pthread_mutex_unlock(&drainer->lock);
    return error;
}

void drainer_remove(struct drainer *drainer, size_t index)
{
    pthread_mutex_lock(&drainer->lock);
    struct attachment **item = &drainer->attachments.items[index];
    memmove(item, item + 1, (--drainer->attachments.count - index) * sizeof(*item));
    pthread_mutex_unlock(&drainer->lock);
}
