/* Which callers of malloc have ever more live bytes. docs/native.md gives the rules.
 *
 * No snapshot says who holds a block, so one that a dead object will free looks like a leak until a
 * GC has been. The objects that were born beside it tell how likely that is. */
#include "findings.h"
#include "judge.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/native.h"
#include "notes.h"

#include <string.h>

#define LEAST_SITE_BYTES (8 << 10)
#define LEAST_SPREAD_BYTES (64 << 10)
/* Ruby's caches and compiled code fill for a long time. */
#define LEAST_RUBY_BYTES (1 << 20)
#define LEAST_SECONDS 1.0
#define CYCLE_GCS 2
#define BLOCKS_AN_OWNER 8 /* with more than this for each object, the objects are no owners */
#define MOST_SITES 50

struct site_ids VEC(uint32_t);

struct inquiry {
    struct judge *judge;
    struct verdict_process *process;
    const struct block_log *log;
    const struct profile *profile; /* of this process */
    struct trend_clock clock;
    bool lacks_gcs;
};

/* Live, and those of them that have survived two GCs. */
struct population {
    uint64_t live, survivors;
};

static const struct block_site *site_of(const struct inquiry *inquiry, uint32_t id)
{
    return intern_key(&inquiry->log->sites, id);
}

static struct block_total total_of(const struct inquiry *inquiry, size_t reading, uint32_t id)
{
    const struct block_reading *at = &inquiry->log->readings[reading];
    return id < at->totals.count ? at->totals.items[id] : (struct block_total){0};
}

static void sum_sizes(const struct inquiry *inquiry, const uint32_t *ids, size_t count,
                      double *sizes)
{
    for (size_t reading = 0; reading < inquiry->clock.count; reading++) {
        sizes[reading] = 0;
        for (size_t i = 0; i < count; i++)
            sizes[reading] += (double)total_of(inquiry, reading, ids[i]).bytes;
    }
}

static enum trend trend_of_sites(const struct inquiry *inquiry, const uint32_t *ids, size_t count,
                                 double least)
{
    double sizes[TREND_MOST_READINGS];
    sum_sizes(inquiry, ids, count, sizes);
    return trend_of(&inquiry->clock, sizes, least);
}

static bool has_line(const struct inquiry *inquiry, const struct site_ids *ids, const char *file,
                     uint32_t line)
{
    VEC_EACH (id, ids)
        if (site_of(inquiry, *id)->line == line && !strcmp(site_of(inquiry, *id)->file, file))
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

static bool is_kept_by_objects(const struct inquiry *inquiry, const struct site_ids *ids)
{
    VEC_EACH (finding, &inquiry->judge->verdict->findings)
        VEC_EACH (part, &finding->sites)
            if (finding->status == FINDING_GROWING && !finding->is_native && part->file &&
                has_line(inquiry, ids, part->file, part->line))
                return true;
    return false;
}

/* The most that growth at these sites can be taken for, given that it may be garbage's. */
static enum trend most_credible(struct inquiry *inquiry, const struct site_ids *ids, bool is_ruby)
{
    const struct block_reading *start = &inquiry->log->readings[trend_start(&inquiry->clock)];
    const struct block_reading *end = &inquiry->log->readings[inquiry->clock.count - 1];
    bool has_cycle = end->gcs >= start->gcs + CYCLE_GCS;
    struct population blocks = {0}, owners = {0};
    VEC_EACH (site, &inquiry->profile->native->sites)
        if (!strcmp(site->class_name, site_of(inquiry, *ids->items)->class_name) &&
            has_line(inquiry, ids, site->file, site->line))
            add_population(&blocks, &site->counts);
    /* With no GC, any new object could be the owner. */
    VEC_EACH (site, &inquiry->profile->sites)
        if ((is_ruby || may_wrap_c_data(site->class_name)) &&
            (!has_cycle || has_line(inquiry, ids, site->file, site->line)))
            add_population(&owners, &site->counts);

    bool outlive_owners = blocks.survivors > (owners.survivors + 1) * BLOCKS_AN_OWNER;
    if (is_ruby) /* what its objects own is in the snapshots already */
        return outlive_owners && inquiry->process->outcome != OUTCOME_GROWING ? TREND_UNSETTLED
                                                                              : TREND_BOUNDED;
    if (has_cycle && blocks.survivors * 4 < blocks.live)
        return TREND_BOUNDED;
    bool lack_owners = has_cycle ? outlive_owners : blocks.live > owners.live * BLOCKS_AN_OWNER;
    bool is_sure = lack_owners || (has_cycle && end->major_gcs > start->major_gcs) ||
                   is_kept_by_objects(inquiry, ids);
    inquiry->lacks_gcs |= !is_sure;
    return is_sure && !inquiry->profile->native->dropped ? TREND_GROWING : TREND_UNSETTLED;
}

static struct error *find_finding(struct judge *judge, const char *class_name,
                                  enum finding_status status, struct finding **found)
{
    struct verdict *verdict = judge->verdict;
    uint64_t key[] = {(uintptr_t)class_name, status};
    uint32_t id = 0;
    TRY(intern(&judge->known, key, sizeof(key), &id));
    if (id == verdict->findings.count)
        TRY(VEC_PUSH(&verdict->findings, (struct finding){.status = status,
                                                          .path = HEAP_NONE,
                                                          .is_native = true,
                                                          .holder_class = class_name}));
    *found = &verdict->findings.items[id];
    return NULL;
}

static struct error *add_site(const struct inquiry *inquiry, struct finding *finding, uint32_t id)
{
    const struct trend_clock *clock = &inquiry->clock;
    const struct block_site *site = site_of(inquiry, id);
    struct block_total start = total_of(inquiry, trend_start(clock), id);
    struct block_total end = total_of(inquiry, clock->count - 1, id);
    struct finding_part part = {site->class_name,
                                site->file,
                                (uint32_t)site->line,
                                end.blocks,
                                end.bytes,
                                per_minute(clock, start.blocks, end.blocks),
                                per_minute(clock, start.bytes, end.bytes)};
    finding->objects += part.objects;
    finding->bytes += part.bytes;
    finding->objects_per_minute += part.objects_per_minute;
    finding->bytes_per_minute += part.bytes_per_minute;
    bool matters = end.bytes > start.bytes && finding->sites.count < MOST_SITES;
    return matters ? finding_parts_add(&finding->sites, part) : NULL;
}

static struct error *add_finding(const struct inquiry *inquiry, const struct site_ids *ids,
                                 enum trend trend, uint64_t *gain)
{
    const struct trend_clock *clock = &inquiry->clock;
    struct verdict_process *process = inquiry->process;
    struct verdict *verdict = inquiry->judge->verdict;
    struct finding *finding = NULL;
    TRY(find_finding(inquiry->judge, site_of(inquiry, *ids->items)->class_name,
                     trend == TREND_GROWING ? FINDING_GROWING : FINDING_UNSETTLED, &finding));
    VEC_EACH (id, ids)
        TRY(add_site(inquiry, finding, *id));

    double sizes[TREND_MOST_READINGS] = {0};
    struct finding_history history = {process->series->pid, .clock = *clock};
    sum_sizes(inquiry, ids->items, ids->count, sizes);
    for (size_t i = 0; i < clock->count; i++)
        history.bytes[i] = (uint64_t)sizes[i];
    uint64_t end = history.bytes[clock->count - 1];
    *gain += end - MIN(end, history.bytes[0]);
    if (trend == TREND_GROWING)
        verdict->explained_per_minute += per_minute(clock, history.bytes[trend_start(clock)], end);
    process->outcome =
        MAX(process->outcome, trend == TREND_GROWING ? OUTCOME_GROWING : OUTCOME_INCONCLUSIVE);
    TRY(VEC_PUSH(&finding->histories, history));
    return VEC_PUSH(&finding->pids, process->series->pid);
}

/* By its sites that grow, or else by the sum of them all. */
static struct error *judge_caller(struct inquiry *inquiry, const struct site_ids *all,
                                  uint64_t *gain)
{
    const char *name = site_of(inquiry, *all->items)->class_name;
    size_t length = (size_t)caller_name_of(name).library_length;
    bool is_ruby = !strncmp(name, inquiry->log->ruby_library, length) &&
                   strchr(" ", inquiry->log->ruby_library[length]); /* it may be "(deleted)" */
    AUTO(vec_deinit) struct site_ids growing = {0};
    enum trend worst = TREND_BOUNDED;
    VEC_EACH (id, all) {
        enum trend trend =
            trend_of_sites(inquiry, id, 1, is_ruby ? LEAST_RUBY_BYTES : LEAST_SITE_BYTES);
        worst = MAX(worst, trend);
        if (trend != TREND_BOUNDED)
            TRY(VEC_PUSH(&growing, *id));
    }
    if (!growing.count && !is_ruby)
        worst = trend_of_sites(inquiry, all->items, all->count, LEAST_SPREAD_BYTES);
    if (worst == TREND_BOUNDED)
        return NULL;
    const struct site_ids *ids = growing.count ? &growing : all;
    enum trend credible = most_credible(inquiry, ids, is_ruby);
    return credible == TREND_BOUNDED ? NULL : add_finding(inquiry, ids, MIN(worst, credible), gain);
}

static int compare_callers(const void *left, const void *right, void *inquiry)
{
    return strcmp(site_of(inquiry, *(const uint32_t *)left)->class_name,
                  site_of(inquiry, *(const uint32_t *)right)->class_name);
}

static const struct profile *profile_of(const struct profile *sum, const struct series *series)
{
    const struct profile *found = sum->processes.count ? NULL : sum;
    VEC_EACH (process, &sum->processes)
        found = (*process)->pid == series->pid ? *process : found;
    return found && found->native ? found : NULL;
}

struct error *judge_blocks(struct judge *judge, struct verdict_process *process, uint64_t *gain)
{
    const struct block_log *log = &process->series->blocks;
    struct inquiry inquiry = {judge, process, log,
                              profile_of(judge->verdict->profile, process->series),
                              .clock.count = log->count};
    *gain = 0;
    if (!inquiry.profile || log->count < TREND_LEAST_READINGS ||
        log->readings[log->count - 1].time - log->readings->time < LEAST_SECONDS)
        return NULL;
    for (size_t i = 0; i < log->count; i++) {
        inquiry.clock.seconds[i] = log->readings[i].time;
        inquiry.clock.work[i] = (double)log->readings[i].allocated;
    }

    size_t count = log->sites.entries.count;
    AUTO_FREE uint32_t *ids = calloc(count + 1, sizeof(*ids));
    if (!ids)
        return error_no_memory();
    for (uint32_t id = 0; id < count; id++)
        ids[id] = id;
    qsort_r(ids, count, sizeof(*ids), compare_callers, &inquiry);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_callers(&ids[first], &ids[end], &inquiry))
            end++;
        TRY(judge_caller(&inquiry, &(struct site_ids){ids + first, end - first, 0}, gain));
    }
    return inquiry.lacks_gcs ? note_block_owners(judge->verdict, process->series) : NULL;
}
