/* Allocations add up over intervals, but live objects do not: what one interval left live may be
 * freed in the next. The `earlier_*` counts of the last interval say how many are still there. */
#include "adder.h"

#include "memattach/base/scope.h"
#include "memattach/model/counts.h"

/* The counts of a site or stack in the first, peak and last intervals, which a plain sum loses. */
struct key_counts {
    uint64_t older; /* live at the end of the first interval, and allocated before it */
    uint64_t older_bytes;
    uint64_t peak_live, peak_bytes, peak_owned_bytes;
    struct profile_counts last;
};

struct key_counts_list VEC(struct key_counts);

struct joiner {
    struct adder adder;
    struct key_counts_list sites, stacks;
    const struct profile *first, *highest, *last;
};

static uint64_t share(uint64_t amount, uint64_t part, uint64_t whole)
{
    return whole ? (uint64_t)((__uint128_t)amount * part / whole) : 0;
}

static void reconcile(struct profile_counts *sum, const struct key_counts *keys)
{
    const struct profile_counts *last = &keys->last;
    struct profile_counts before = *sum;
    counts_take(&before, last);
    uint64_t kept = MIN(last->earlier_live, before.live + keys->older);
    uint64_t survived = share(kept, before.live, before.live + keys->older);
    uint64_t gone = before.live - survived;
    /* Bytes are divided by themselves, as a buffer that grows has no object at its line. */
    uint64_t own_bytes = counts_live_bytes(&before);
    uint64_t all_bytes = !keys->older_bytes
                             ? last->earlier_bytes
                             : share(last->earlier_bytes, own_bytes, own_bytes + keys->older_bytes);
    uint64_t slot_bytes = MIN(share(before.live_bytes, survived, before.live), all_bytes);

    sum->live -= gone;
    sum->freed += gone;
    sum->live_bytes = last->live_bytes + slot_bytes;
    sum->live_owned_bytes = last->live_owned_bytes + all_bytes - slot_bytes;
    sum->live_buffer_bytes =
        last->live_buffer_bytes + (before.live_buffer_bytes ? all_bytes - slot_bytes : 0);
    sum->earlier_live = last->earlier_live - survived;
    sum->earlier_bytes = last->earlier_bytes - all_bytes;
    sum->peak_live = keys->peak_live;
    sum->peak_bytes = keys->peak_bytes;
    sum->peak_owned_bytes = keys->peak_owned_bytes;
    /* Each object keeps the age that it had when its interval ended, and the youngest go first. */
    for (size_t age = 0; age < PROFILE_AGES; age++) {
        uint64_t moved = MIN(gone, before.live_by_age[age]);
        sum->live_by_age[age] -= moved;
        sum->freed_by_age[age] += moved;
        gone -= moved;
    }
}

static struct error *record_key_counts(const struct joiner *joiner, const struct profile *interval,
                                       struct key_counts_list *list, uint32_t index,
                                       const struct profile_counts *counts)
{
    while (list->count <= index)
        TRY(VEC_PUSH(list, (struct key_counts){0}));
    struct key_counts *keys = &list->items[index];
    if (interval == joiner->first) {
        keys->older += counts->earlier_live;
        keys->older_bytes += counts->earlier_bytes;
    }
    if (interval == joiner->highest) {
        keys->peak_live += counts->peak_live;
        keys->peak_bytes += counts->peak_bytes;
        keys->peak_owned_bytes += counts->peak_owned_bytes;
    }
    if (interval == joiner->last)
        profile_counts_add(&keys->last, counts);
    return NULL;
}

static struct error *extend_timeline(struct profile *sum, const struct profile *interval,
                                     double offset)
{
    struct profile_moment base = {0};
    if (sum->timeline.count)
        base = sum->timeline.items[sum->timeline.count - 1];
    VEC_EACH (from, &interval->timeline) {
        struct profile_moment moment = *from;
        moment.seconds = MAX(base.seconds, moment.seconds + offset);
        moment.allocated += base.allocated;
        moment.minor_gcs += base.minor_gcs;
        moment.major_gcs += base.major_gcs;
        TRY(VEC_PUSH(&sum->timeline, moment));
    }
    return NULL;
}

static struct error *add_interval(struct joiner *joiner, const struct profile *interval,
                                  double offset)
{
    struct adder *adder = &joiner->adder;
    TRY(adder_add(adder, interval, ""));
    for (size_t i = 0; i < interval->sites.count; i++)
        TRY(record_key_counts(joiner, interval, &joiner->sites, adder->site_map.items[i],
                              &interval->sites.items[i].counts));
    for (size_t i = 0; i < interval->stacks.count; i++)
        TRY(record_key_counts(joiner, interval, &joiner->stacks, adder->stack_map.items[i],
                              &interval->stacks.items[i].counts));
    if (interval == joiner->highest)
        adder->sum->peak_seconds = offset + interval->peak_seconds;
    return extend_timeline(adder->sum, interval, offset);
}

static void joiner_deinit(struct joiner *joiner)
{
    adder_deinit(&joiner->adder);
    vec_deinit(&joiner->sites);
    vec_deinit(&joiner->stacks);
}

/* Joins the intervals' malloc blocks too, in place of their plain sum. */
static struct error *join_natives(struct profile *const *intervals, size_t count,
                                  struct profile *sum)
{
    AUTO(vec_deinit) struct profile_list natives = {0};
    for (size_t i = 0; i < count; i++)
        if (intervals[i]->native)
            TRY(VEC_PUSH(&natives, intervals[i]->native));
    sum->memory = intervals[count - 1]->memory;
    return natives.count ? intervals_join(natives.items, natives.count, &sum->native) : NULL;
}

struct error *intervals_join(struct profile *const *intervals, size_t count,
                             struct profile **joined)
{
    AUTO(joiner_deinit)
    struct joiner joiner = {
        .first = intervals[0], .highest = intervals[0], .last = intervals[count - 1]};
    for (size_t i = 1; i < count; i++)
        if (counts_peak_bytes(&intervals[i]->totals) > counts_peak_bytes(&joiner.highest->totals))
            joiner.highest = intervals[i];
    AUTO_FREE double *offsets = NULL;
    TRY(ALLOCATE(offsets, count));

    TRY(adder_init(&joiner.adder, joiner.first));
    struct profile *sum = joiner.adder.sum;
    sum->duration_seconds = adder_place_in_time(intervals, count, offsets);
    for (size_t i = 0; i < count; i++)
        TRY(add_interval(&joiner, intervals[i], offsets[i]));
    for (size_t i = 0; i < joiner.sites.count; i++)
        reconcile(&sum->sites.items[i].counts, &joiner.sites.items[i]);
    for (size_t i = 0; i < joiner.stacks.count; i++)
        reconcile(&sum->stacks.items[i].counts, &joiner.stacks.items[i]);
    sum->attached_at = joiner.first->attached_at;
    sum->ending = joiner.last->ending;

    double span = joiner.last->started_at + joiner.last->duration_seconds - sum->started_at;
    if (joiner.first->totals.earlier_live ||
        span - sum->duration_seconds > joiner.first->duration_seconds / 2)
        TRY(adder_warn(&joiner.adder, "partial_intervals", "",
                       "some intervals of this attach are not among the profiles, so how the live "
                       "objects divide between these intervals and the others is an estimate"));
    TRY(join_natives(intervals, count, sum));
    return adder_finish(&joiner.adder, joined);
}
