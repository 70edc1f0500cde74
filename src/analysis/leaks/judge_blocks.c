/* Finds the callers of malloc whose live bytes keep growing.
 *
 * No snapshot says who holds a block, so one that a dead object will free looks like a leak until a
 * GC has run. The objects that were allocated at the same line tell how likely that is. */
#include "judge.h"
#include "memattach/model/counts.h"
#include "memattach/model/native.h"

#include <string.h>

#define LEAST_SITE_BYTES (8 << 10)
/* Ruby's caches and compiled code fill for a long time. */
#define LEAST_RUBY_BYTES (1 << 20)
#define CYCLE_GCS 2 /* after so many, all that was garbage before them has been swept */
/* With more blocks than this for each object, the objects do not own them. */
#define BLOCKS_AN_OWNER 8
#define MOST_SITES 50

struct site_ids VEC(uint32_t);

struct block_judge {
    struct judge *judge;
    const struct block_log *log;
    const struct profile *profile; /* of this process */
    struct trend_clock clock;
    bool lacks_gcs;
};

/* Live objects or blocks, and those of them that have survived two GCs. */
struct population {
    uint64_t live, survivors;
};

static const struct block_site *site_of(const struct block_judge *blocks, uint32_t id)
{
    return intern_key(&blocks->log->sites, id);
}

static struct block_total total_of(const struct block_judge *blocks, size_t reading, uint32_t id)
{
    const struct block_reading *at = &blocks->log->readings[reading];
    return id < at->totals.count ? at->totals.items[id] : (struct block_total){0};
}

static void sum_sizes(const struct block_judge *blocks, const uint32_t *ids, size_t count,
                      double *sizes)
{
    for (size_t reading = 0; reading < blocks->clock.count; reading++) {
        sizes[reading] = 0;
        for (size_t i = 0; i < count; i++)
            sizes[reading] += (double)total_of(blocks, reading, ids[i]).bytes;
    }
}

static enum trend trend_of_sites(const struct block_judge *blocks, const uint32_t *ids,
                                 size_t count, double least)
{
    double sizes[TREND_MOST_READINGS];
    sum_sizes(blocks, ids, count, sizes);
    return trend_of(&blocks->clock, sizes, least);
}

static bool has_line(const struct block_judge *blocks, const struct site_ids *ids, const char *file,
                     uint32_t line)
{
    VEC_EACH (id, ids)
        if (site_of(blocks, *id)->line == line && !strcmp(site_of(blocks, *id)->file, file))
            return true;
    return false;
}

static void add_population(struct population *sum, const struct profile_counts *counts)
{
    sum->live += counts_in_use(counts);
    sum->survivors += counts_survivors(counts);
}

static bool may_wrap_c_data(const char *class_name)
{
    static const char *const plain[] = {"String", "Array", "Hash", "Float", "MatchData", "Time"};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        if (!strcmp(class_name, plain[i]))
            return false;
    return *class_name != '(' || !strncmp(class_name, "(anonymous", strlen("(anonymous"));
}

static bool is_kept_by_objects(const struct block_judge *blocks, const struct site_ids *ids)
{
    VEC_EACH (finding, &blocks->judge->verdict->findings)
        VEC_EACH (part, &finding->sites)
            if (finding->status == FINDING_GROWING && !finding->is_native && part->file &&
                has_line(blocks, ids, part->file, part->line))
                return true;
    return false;
}

/* The worst trend that the evidence supports for these sites, whose blocks may belong to garbage.
 */
static enum trend most_credible(struct block_judge *blocks, const struct site_ids *ids,
                                bool is_ruby)
{
    const struct block_reading *start = &blocks->log->readings[trend_start(&blocks->clock)];
    const struct block_reading *end = &blocks->log->readings[blocks->clock.count - 1];
    bool has_cycle = end->gcs >= start->gcs + CYCLE_GCS;
    struct population own = {0}, owners = {0};
    VEC_EACH (site, &blocks->profile->native->sites)
        if (!strcmp(site->class_name, site_of(blocks, *ids->items)->class_name) &&
            has_line(blocks, ids, site->file, site->line))
            add_population(&own, &site->counts);
    /* With no GC, any new object could be the owner. */
    VEC_EACH (site, &blocks->profile->sites)
        if ((is_ruby || may_wrap_c_data(site->class_name)) &&
            (!has_cycle || has_line(blocks, ids, site->file, site->line)))
            add_population(&owners, &site->counts);

    bool outlive_owners = own.survivors > (owners.survivors + 1) * BLOCKS_AN_OWNER;
    if (is_ruby) /* the snapshots already count what Ruby's objects own */
        return outlive_owners && blocks->judge->process->outcome != OUTCOME_GROWING
                   ? TREND_UNSETTLED
                   : TREND_BOUNDED;
    if (has_cycle && own.survivors * 4 < own.live)
        return TREND_BOUNDED;
    bool lack_owners = has_cycle ? outlive_owners : own.live > owners.live * BLOCKS_AN_OWNER;
    bool is_sure = lack_owners || (has_cycle && end->major_gcs > start->major_gcs) ||
                   is_kept_by_objects(blocks, ids);
    blocks->lacks_gcs |= !is_sure;
    return is_sure && !blocks->profile->native->dropped ? TREND_GROWING : TREND_UNSETTLED;
}

static struct error *find_finding(struct judge *judge, const char *class_name,
                                  enum finding_status status, struct finding **found)
{
    struct verdict *verdict = judge->verdict;
    uint64_t key[] = {(uintptr_t)class_name, status};
    uint32_t id = 0;
    TRY(intern(&judge->finding_keys, key, sizeof(key), &id));
    if (id == verdict->findings.count)
        TRY(VEC_PUSH(&verdict->findings, (struct finding){.status = status,
                                                          .path = HEAP_NONE,
                                                          .is_native = true,
                                                          .holder_class = class_name}));
    *found = &verdict->findings.items[id];
    return NULL;
}

static struct error *add_site(const struct block_judge *blocks, struct finding *finding,
                              uint32_t id)
{
    const struct trend_clock *clock = &blocks->clock;
    const struct block_site *site = site_of(blocks, id);
    struct block_total start = total_of(blocks, trend_start(clock), id);
    struct block_total end = total_of(blocks, clock->count - 1, id);
    struct finding_part part = {site->class_name,
                                site->file,
                                (uint32_t)site->line,
                                {end.blocks, end.bytes, per_minute(clock, start.blocks, end.blocks),
                                 per_minute(clock, start.bytes, end.bytes)}};
    finding_size_add(&finding->size, part.size);
    bool matters = end.bytes > start.bytes && finding->sites.count < MOST_SITES;
    return matters ? finding_parts_add(&finding->sites, part) : NULL;
}

static struct error *add_finding(const struct block_judge *blocks, const struct site_ids *ids,
                                 enum trend trend, uint64_t *gain)
{
    const struct trend_clock *clock = &blocks->clock;
    struct verdict_process *process = blocks->judge->process;
    struct verdict *verdict = blocks->judge->verdict;
    struct finding *finding = NULL;
    TRY(find_finding(blocks->judge, site_of(blocks, *ids->items)->class_name,
                     trend == TREND_GROWING ? FINDING_GROWING : FINDING_UNSETTLED, &finding));
    VEC_EACH (id, ids)
        TRY(add_site(blocks, finding, *id));

    double sizes[TREND_MOST_READINGS] = {0};
    sum_sizes(blocks, ids->items, ids->count, sizes);
    uint64_t end = (uint64_t)sizes[clock->count - 1];
    *gain += end - MIN(end, (uint64_t)sizes[0]);
    if (trend == TREND_GROWING)
        verdict->explained_per_minute +=
            per_minute(clock, (uint64_t)sizes[trend_start(clock)], end);
    process->outcome =
        MAX(process->outcome, trend == TREND_GROWING ? OUTCOME_GROWING : OUTCOME_INCONCLUSIVE);
    return finding_add_history(blocks->judge, finding, clock, sizes);
}

/* Judges a caller by those of its sites that grow, or else by the sum of them all. */
static struct error *judge_caller(struct block_judge *blocks, const struct site_ids *all,
                                  uint64_t *gain)
{
    const char *name = site_of(blocks, *all->items)->class_name;
    size_t length = (size_t)caller_name_of(name).library_length;
    bool is_ruby = !strncmp(name, blocks->log->ruby_library, length) &&
                   strchr(" ", blocks->log->ruby_library[length]); /* it may be "(deleted)" */
    AUTO(vec_deinit) struct site_ids growing = {0};
    enum trend worst = TREND_BOUNDED;
    VEC_EACH (id, all) {
        enum trend trend =
            trend_of_sites(blocks, id, 1, is_ruby ? LEAST_RUBY_BYTES : LEAST_SITE_BYTES);
        worst = MAX(worst, trend);
        if (trend != TREND_BOUNDED)
            TRY(VEC_PUSH(&growing, *id));
    }
    if (!growing.count && !is_ruby)
        worst = trend_of_sites(blocks, all->items, all->count, LEAST_SPREAD_BYTES);
    if (worst == TREND_BOUNDED)
        return NULL;
    const struct site_ids *ids = growing.count ? &growing : all;
    enum trend credible = most_credible(blocks, ids, is_ruby);
    return credible == TREND_BOUNDED ? NULL : add_finding(blocks, ids, MIN(worst, credible), gain);
}

static int compare_callers(const void *left, const void *right, void *blocks)
{
    return strcmp(site_of(blocks, *(const uint32_t *)left)->class_name,
                  site_of(blocks, *(const uint32_t *)right)->class_name);
}

static const struct profile *profile_of(const struct profile *sum, const struct series *series)
{
    const struct profile *found = sum->processes.count ? NULL : sum;
    VEC_EACH (process, &sum->processes)
        found = (*process)->pid == series->pid ? *process : found;
    return found && found->native ? found : NULL;
}

struct error *judge_blocks(struct judge *judge, uint64_t *gain)
{
    const struct block_log *log = &judge->series->blocks;
    struct block_judge blocks = {judge, log, profile_of(judge->verdict->profile, judge->series),
                                 .clock.count = log->count};
    *gain = 0;
    if (!blocks.profile || log->count < TREND_LEAST_READINGS ||
        log->readings[log->count - 1].time - log->readings->time < LEAST_SECONDS)
        return NULL;
    for (size_t i = 0; i < log->count; i++) {
        blocks.clock.seconds[i] = log->readings[i].time;
        blocks.clock.work[i] = (double)log->readings[i].allocated;
    }

    size_t count = log->sites.entries.count;
    AUTO_FREE uint32_t *ids = NULL;
    TRY(ALLOCATE(ids, count));
    for (uint32_t id = 0; id < count; id++)
        ids[id] = id;
    qsort_r(ids, count, sizeof(*ids), compare_callers, &blocks);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_callers(&ids[first], &ids[end], &blocks))
            end++;
        TRY(judge_caller(&blocks, &(struct site_ids){ids + first, end - first, 0}, gain));
    }
    return blocks.lacks_gcs ? note_block_owners(judge) : NULL;
}
