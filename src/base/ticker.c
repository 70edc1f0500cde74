#include "memattach/base/ticker.h"
#include "memattach/base/clock.h"

#include <errno.h>
#include <signal.h>

static void *run(void *argument)
{
    struct ticker *ticker = argument;
    pthread_mutex_lock(&ticker->lock);
    while (ticker->running) {
        double seconds = ticker->tick(ticker->context), end = clock_now() + seconds;
        struct timespec until = {(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};
        pthread_cond_clockwait(&ticker->woken, &ticker->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&ticker->lock);
    return NULL;
}

struct error *ticker_start(struct ticker *ticker, double (*tick)(void *context), void *context)
{
    *ticker = (struct ticker){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .running = true,
                              .tick = tick, .context = context};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int failure = pthread_create(&ticker->thread, NULL, run, ticker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure)
        return NULL;
    ticker->running = false;
    errno = failure;
    return error_system("cannot start a thread");
}

void ticker_stop(struct ticker *ticker)
{
    if (!ticker->running)
        return;
    pthread_mutex_lock(&ticker->lock);
    ticker->running = false;
    pthread_cond_signal(&ticker->woken);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, NULL);
}
