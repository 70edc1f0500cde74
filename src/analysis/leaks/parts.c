/* Findings among the parts of RSS that neither Ruby's heap nor malloc has: compiled code, stacks
 * and other mappings. */
#include "judge.h"
#include "memattach/model/places.h"

#include <string.h>

#define LEAST_THREADS 2
#define LEAST_JIT_BYTES (16 << 10)
#define LEAST_FILE_BYTES (1 << 20) /* libraries' code is paged in as it is first run */

struct sizes part_sizes(const struct judge *judge, enum rss_part part)
{
    struct sizes sizes = {0};
    for (size_t i = 0; i < judge->memory.clock.count; i++)
        sizes.at[i] = (double)rss_part_bytes(&memory_at(judge, i)->parts, part);
    return sizes;
}

bool parts_are_known(const struct judge *judge)
{
    for (size_t i = 0; i < judge->memory.clock.count; i++)
        if (!memory_at(judge, i)->parts.malloc_known || !memory_at(judge, i)->parts.heap_known)
            return false;
    return judge->memory.clock.count;
}

struct sizes allocator_sizes(const struct judge *judge)
{
    struct sizes sizes = {0};
    bool is_divided = parts_are_known(judge);
    for (size_t i = 0; i < judge->memory.clock.count; i++) {
        const struct memory_parts *parts = &memory_at(judge, i)->parts;
        sizes.at[i] =
            (double)(parts->heap_page_bytes + parts->malloc_used_bytes + parts->malloc_free_bytes +
                     parts->swap_bytes + (is_divided ? 0 : memory_parts_rest(parts)));
    }
    return sizes;
}

/* The line that compiles most Ruby code, if that is at least one piece in each interval. */
static const struct profile_site *busiest_compiler(const struct judge *judge,
                                                   const struct site_list *sites)
{
    const struct profile_site *best = NULL;
    VEC_EACH (site, sites) {
        if (strcmp(site->class_name, "(imemo: iseq)") != 0)
            continue;
        best = !best || site->counts.allocated > best->counts.allocated ? site : best;
    }
    return best && best->counts.allocated >= judge->memory.clock.count ? best : NULL;
}

/* A JIT compiles each method once, so its code ends unless the program keeps making more. */
static struct error *judge_jit(struct judge *judge)
{
    const struct trend_clock *clock = &judge->memory.clock;
    struct sizes bytes = part_sizes(judge, RSS_JIT);
    enum trend trend = trend_of(clock, bytes.at, LEAST_JIT_BYTES);
    if (trend == TREND_BOUNDED)
        return NULL;
    AUTO(vec_deinit) struct site_list sites = {0};
    TRY(places_as_sites(judge->profile, &sites));
    const struct profile_site *site = busiest_compiler(judge, &sites);
    struct finding *finding = NULL;
    TRY(finding_add(judge, KIND_JIT, site ? trend : TREND_UNSETTLED, &finding));
    finding->subject = "machine code from the JIT";
    TRY(finding_set_sizes(judge, finding, clock, bytes.at));
    if (!site)
        return finding_add_detail(judge->verdict, finding,
                                  "The program makes no new Ruby code, so the JIT is warming up.");
    struct origin_trace origin;
    TRY(trace_origin(&judge->object_stacks,
                     &(struct finding_part){site->class_name, site->file, site->line, {0}}, OF_ALL,
                     &origin));
    return finding_set_origin(finding, &origin);
}

/* The size at a time, on the line between the readings around it. */
static double size_at_time(const struct trend_clock *clock, const double *sizes, double time)
{
    size_t after = 1;
    while (after + 1 < clock->count && clock->seconds[after] < time)
        after++;
    double span = clock->seconds[after] - clock->seconds[after - 1];
    double share = span > 0 ? (time - clock->seconds[after - 1]) / span : 1;
    return sizes[after - 1] + (sizes[after] - sizes[after - 1]) * MAX(0, MIN(share, 1));
}

/* Shares out the resident stacks among the findings of Threads and Fibers. */
static struct error *add_stacks(struct judge *judge, const struct sizes *stacks, size_t findings)
{
    const struct trend_clock *clock = &judge->objects.clock;
    VEC_EACH (finding, &judge->findings) {
        if (finding->kind != KIND_THREADS || !finding_is_suspect(finding))
            continue;
        struct sizes bytes = {0};
        for (size_t i = 0; i < clock->count; i++) {
            double gained =
                size_at_time(&judge->memory.clock, stacks->at, clock->seconds[i]) - stacks->at[0];
            bytes.at[i] = (double)finding->histories.items->readings.items[i].bytes +
                          MAX(gained, 0) / (double)findings;
        }
        TRY(finding_set_sizes(judge, finding, clock, bytes.at));
    }
    return NULL;
}

static struct error *add_part(struct judge *judge, enum finding_kind kind, enum trend trend,
                              const struct sizes *bytes, const char *subject)
{
    struct finding *finding = NULL;
    if (trend == TREND_BOUNDED)
        return NULL;
    TRY(finding_add(judge, kind, trend, &finding));
    finding->subject = subject;
    if (kind == KIND_MAPPING)
        TRY(finding_set_appender(finding, main_appender(judge, APPENDS_OF_MMAP)));
    return finding_set_sizes(judge, finding, &judge->memory.clock, bytes->at);
}

struct error *judge_parts(struct judge *judge)
{
    const struct trend_clock *clock = &judge->memory.clock;
    struct sizes stacks = part_sizes(judge, RSS_STACKS), files = part_sizes(judge, RSS_FILES);
    struct sizes other = parts_are_known(judge) ? part_sizes(judge, RSS_OTHER) : (struct sizes){0};
    struct sizes threads = {0}, stacks_and_other = {0};
    for (size_t i = 0; i < clock->count; i++) {
        threads.at[i] = (double)memory_at(judge, i)->threads;
        stacks_and_other.at[i] = stacks.at[i] + other.at[i];
    }
    size_t thread_findings = 0;
    VEC_EACH (finding, &judge->findings)
        thread_findings += finding->kind == KIND_THREADS && finding_is_suspect(finding);
    TRY(judge_jit(judge));
    TRY(add_part(judge, KIND_MAPPING, trend_of(clock, files.at, LEAST_FILE_BYTES), &files,
                 "mapped files and shared memory"));

    /* Not every stack can be told from other mappings. */
    if (thread_findings)
        return add_stacks(judge, &stacks_and_other, thread_findings);
    enum trend by_count = trend_of(clock, threads.at, LEAST_THREADS);
    if (by_count != TREND_BOUNDED)
        return add_part(judge, KIND_THREADS, by_count, &stacks_and_other,
                        judge->series->by_profile ? "threads" : "threads that C code starts");
    TRY(add_part(judge, KIND_THREADS, trend_of(clock, stacks.at, LEAST_PART_BYTES), &stacks,
                 "the stacks of threads and Fibers"));
    return add_part(judge, KIND_MAPPING, trend_of(clock, other.at, LEAST_PART_BYTES), &other,
                    "anonymous memory from mmap");
}
