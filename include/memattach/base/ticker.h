/* A background thread that calls one function again and again. It takes no signals. */
#pragma once

#include "memattach/base/error.h"

#include <pthread.h>
#include <stdbool.h>

/* Starts zeroed. */
struct ticker {
    pthread_mutex_t lock; /* held during each call */
    pthread_cond_t woken; /* a signal on it makes the next call come at once */
    pthread_t thread;
    bool running;
    double (*tick)(void *context);
    void *context;
};

/* `tick` returns the seconds until its next call. */
MUST_CHECK struct error *ticker_start(struct ticker *ticker, double (*tick)(void *context),
                                      void *context);
/* Waits for the thread to end. Does nothing if it is not running. */
void ticker_stop(struct ticker *ticker);
