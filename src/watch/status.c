#include "memattach/model/merge.h"
#include "state.h"

struct error *watch_status(struct watch *watch, struct watch_status *status)
{
    struct error *error = NULL;
    pthread_mutex_lock(&watch->lock);
    *status = watch->totals;
    status->contexts = (struct context_totals){0};
    VEC_EACH (context, &watch->totals.contexts)
        error_keep_first(&error, VEC_PUSH(&status->contexts, *context));
    VEC_EACH (watched, &watch->processes)
        error_keep_first(&error, VEC_PUSH(&status->processes, (*watched)->published));
    pthread_mutex_unlock(&watch->lock);
    return error;
}

void watch_status_deinit(struct watch_status *status)
{
    vec_deinit(&status->processes);
    vec_deinit(&status->contexts);
}

static struct error *copy_profile(const struct watch *watch, int pid, enum watch_profile kind,
                                  struct profile **profile)
{
    if (pid == WATCH_ALL_PROCESSES && kind == WATCH_ALLOCATED && watch->allocated.sum)
        return profile_copy(watch->allocated.sum, profile);
    VEC_EACH (watched, &watch->processes)
        if ((*watched)->published.pid == pid && (*watched)->profiles[kind].sum)
            return profile_copy((*watched)->profiles[kind].sum, profile);
    return error_of(ERROR_GONE, "the watch has no profile of process %d", pid);
}

struct error *watch_profile(struct watch *watch, int pid, enum watch_profile kind,
                            struct profile **profile)
{
    pthread_mutex_lock(&watch->lock);
    struct error *error = copy_profile(watch, pid, kind, profile);
    pthread_mutex_unlock(&watch->lock);
    return error;
}
