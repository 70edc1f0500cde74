/* Adds up the profiles of several processes, after joining the intervals of each. */
#include "memattach/model/merge.h"
#include "adder.h"

#include "memattach/base/scope.h"

#include <string.h>

#define PROCESS_PREFIX "PID "
#define MOST_MOMENTS 600
/* Processes are detached one at a time, so their time lines end a little apart. */
#define ENDING_SLACK_SECONDS 2.0

static struct error *move(struct profile_list *list, struct profile **profile)
{
    TRY(VEC_PUSH(list, *profile));
    *profile = NULL;
    return NULL;
}

/* Moves each single process to `processes`, and leaves the emptied sums in `parts`. */
static struct error *flatten(struct profile_list *parts, struct profile_list *processes)
{
    VEC_EACH (part, parts) {
        VEC_EACH (process, &(*part)->processes)
            TRY(move(processes, process));
        if (!(*part)->processes.count)
            TRY(move(processes, part));
    }
    return NULL;
}

static double attach_time(const struct profile *profile)
{
    return profile->attached_at > 0 ? profile->attached_at : profile->started_at;
}

static int compare_attaches(const struct profile *a, const struct profile *b)
{
    return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(attach_time(a), attach_time(b));
}

/* Compares two pointers into one list of profiles. */
static int compare_places(const void *left, const void *right)
{
    struct profile **a = *(struct profile * *const *)left, **b = *(struct profile * *const *)right;
    int result = compare_attaches(*a, *b);
    if (!result)
        result = COMPARE((*a)->started_at, (*b)->started_at);
    return result ? result : COMPARE(a, b);
}

static bool follows(const struct profile *earlier, const struct profile *later)
{
    return !compare_attaches(earlier, later) &&
           later->started_at > earlier->started_at + earlier->duration_seconds / 2;
}

/* Puts the joined profile in the first of the places, and null in the others. */
static struct error *join_places(struct profile ***places, size_t count)
{
    AUTO(profile_list_deinit) struct profile_list intervals = {0};
    for (size_t i = 0; i < count; i++)
        TRY(move(&intervals, places[i]));
    return intervals_join(intervals.items, count, places[0]);
}

static struct error *join_intervals(struct profile_list *processes, bool *repeated)
{
    AUTO(vec_deinit) struct VEC(struct profile **) places = {0};
    VEC_EACH (process, processes)
        TRY(VEC_PUSH(&places, process));
    VEC_SORT(&places, compare_places);
    for (size_t start = 0, end = 1; start < places.count; start = end++) {
        while (end < places.count && follows(*places.items[end - 1], *places.items[end]))
            end++;
        if (end < places.count && !compare_attaches(*places.items[start], *places.items[end]))
            *repeated = true;
        if (end - start > 1)
            TRY(join_places(places.items + start, end - start));
    }
    size_t kept = 0;
    VEC_EACH (process, processes)
        if (*process)
            processes->items[kept++] = *process;
    processes->count = kept;
    return NULL;
}

static void add_timeline(struct profile *sum, const struct profile *process, double offset)
{
    size_t passed = 0;
    VEC_EACH (moment, &sum->timeline) {
        double seconds = moment->seconds - offset;
        bool is_last = moment == &sum->timeline.items[sum->timeline.count - 1];
        while (passed < process->timeline.count &&
               (is_last || process->timeline.items[passed].seconds <= seconds))
            passed++;
        if (!process->timeline.count || seconds < -ENDING_SLACK_SECONDS)
            continue;
        const struct profile_moment *own = &process->timeline.items[passed ? passed - 1 : 0];
        if (seconds <= process->duration_seconds + ENDING_SLACK_SECONDS) {
            moment->rss_bytes += own->rss_bytes;
            moment->pss_bytes += own->pss_bytes ? own->pss_bytes : own->rss_bytes;
        }
        if (passed) {
            moment->allocated += own->allocated;
            moment->live += own->live;
            moment->minor_gcs += own->minor_gcs;
            moment->major_gcs += own->major_gcs;
        }
    }
}

static int compare_starts(const void *left, const void *right)
{
    const struct profile *a = *(struct profile *const *)left, *b = *(struct profile *const *)right;
    return COMPARE(a->started_at, b->started_at);
}

static struct error *add_timelines(struct profile *sum, const struct profile_list *processes)
{
    AUTO(vec_deinit) struct profile_list by_start = {0};
    size_t moments = 0;
    bool has_pss = false;
    VEC_EACH (process, processes) {
        TRY(VEC_PUSH(&by_start, *process));
        has_pss |= (*process)->timeline.count && (*process)->timeline.items->pss_bytes;
        moments = MAX(moments, MIN((*process)->timeline.count, MOST_MOMENTS));
    }
    VEC_SORT(&by_start, compare_starts);
    AUTO_FREE double *offsets = NULL;
    TRY(ALLOCATE(offsets, by_start.count));
    sum->duration_seconds = adder_place_in_time(by_start.items, by_start.count, offsets);
    for (size_t i = 0; i < moments; i++) {
        double part = moments > 1 ? (double)i / (double)(moments - 1) : 1;
        TRY(VEC_PUSH(&sum->timeline,
                     (struct profile_moment){.seconds = sum->duration_seconds * part}));
    }
    for (size_t i = 0; i < by_start.count; i++)
        add_timeline(sum, by_start.items[i], offsets[i]);
    VEC_EACH (moment, &sum->timeline)
        moment->pss_bytes = has_pss ? moment->pss_bytes : 0;
    return NULL;
}

static struct error *add_process(struct adder *adder, const struct profile *process)
{
    char prefix[32];
    (void)snprintf(prefix, sizeof(prefix), PROCESS_PREFIX "%d: ", process->pid);
    return adder_add(adder, process, prefix);
}

/* Keeps the warnings of an earlier sum that did not come from its processes. */
static struct error *add_own_warnings(struct adder *adder, const struct profile *emptied)
{
    VEC_EACH (warning, &emptied->warnings)
        if (strncmp(warning->message, PROCESS_PREFIX, strlen(PROCESS_PREFIX)) != 0)
            TRY(adder_warn(adder, warning->code, "", warning->message));
    return NULL;
}

static struct error *merge(struct profile_list *parts, struct profile **sum)
{
    AUTO(profile_list_deinit) struct profile_list processes = {0};
    bool repeated = false;
    if (parts->count == 1) {
        *sum = parts->items[--parts->count];
        return NULL;
    }
    TRY(flatten(parts, &processes));
    TRY(join_intervals(&processes, &repeated));
    if (!processes.count)
        return error_new("there is no profile to add up");
    if (processes.count == 1) {
        *sum = processes.items[--processes.count];
        return NULL;
    }

    AUTO(adder_deinit) struct adder adder = {0};
    TRY(adder_init(&adder, processes.items[0]));
    VEC_EACH (process, &processes)
        TRY(add_process(&adder, *process));
    VEC_EACH (emptied, parts)
        if (*emptied)
            TRY(add_own_warnings(&adder, *emptied));
    if (repeated)
        TRY(adder_warn(&adder, "repeated", "",
                       "two profiles cover the same time in the same process, so its objects are "
                       "counted twice"));
    VEC_EACH (process, &processes)
        if (adder.native && !(*process)->native)
            TRY(adder_warn(&adder, "native_partial", "",
                           "only some of these profiles were taken with --native"));
    TRY(add_timelines(adder.sum, &processes));
    SWAP(adder.sum->processes, processes);
    return adder_finish(&adder, sum);
}

struct error *profile_merge(struct profile_list *parts, struct profile **sum)
{
    struct error *error = merge(parts, sum);
    profile_list_deinit(parts);
    return error;
}

struct error *profile_copy(const struct profile *original, struct profile **copy)
{
    AUTO(adder_deinit) struct adder adder = {0};
    TRY(adder_init(&adder, original));
    TRY(adder_add(&adder, original, ""));
    VEC_EACH (moment, &original->timeline)
        TRY(VEC_PUSH(&adder.sum->timeline, *moment));
    adder.sum->attached_at = original->attached_at;
    adder.sum->duration_seconds = original->duration_seconds;
    adder.sum->peak_seconds = original->peak_seconds;
    return adder_finish(&adder, copy);
}
