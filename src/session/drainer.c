#include "drainer.h"
#include "memattach/base/scope.h"

#include <string.h>

/* The fastest target fills a sixth of the ring in the longest delay. A smaller ring shortens it. */
#define SHORTEST_DELAY 0.001
#define LONGEST_DELAY 0.01
#define LONGEST_DELAY_OF_WATCH 0.05 /* whose samples are few */
/* Few enough to be still in a cache when they are read, and when their blocks are used again. */
#define BYTES_PER_DRAIN (256 << 10)

static double drain_all(void *argument)
{
    struct drainer *drainer = argument;
    uint64_t most = 0;
    double longest = drainer->longest_delay;
    VEC_EACH (attachment, &drainer->attachments) {
        uint64_t bytes = attachment_drain(*attachment);
        most = MAX(most, bytes);
        longest = MIN(longest, drainer->longest_delay * (*attachment)->plan.budget.share);
    }
    drainer->delay *= most > BYTES_PER_DRAIN ? BYTES_PER_DRAIN / (double)most : 1.25;
    drainer->delay = MAX(MIN(drainer->delay, longest), SHORTEST_DELAY);
    return drainer->delay;
}

struct error *drainer_start(struct drainer *drainer, bool keeps_watch)
{
    drainer->longest_delay = keeps_watch ? LONGEST_DELAY_OF_WATCH : LONGEST_DELAY;
    drainer->delay = SHORTEST_DELAY;
    return ticker_start(&drainer->ticker, drain_all, drainer);
}

void drainer_stop(struct drainer *drainer)
{
    ticker_stop(&drainer->ticker);
    vec_deinit(&drainer->attachments);
}

struct error *drainer_add(struct drainer *drainer, struct attachment *attachment)
{
    pthread_mutex_lock(&drainer->ticker.lock);
    struct error *error = VEC_PUSH(&drainer->attachments, attachment);
    pthread_cond_signal(&drainer->ticker.woken);
    pthread_mutex_unlock(&drainer->ticker.lock);
    return error;
}

void drainer_remove(struct drainer *drainer, size_t index)
{
    pthread_mutex_lock(&drainer->ticker.lock);
    struct attachment **item = &drainer->attachments.items[index];
    memmove(item, item + 1, (--drainer->attachments.count - index) * sizeof(*item));
    pthread_mutex_unlock(&drainer->ticker.lock);
}
