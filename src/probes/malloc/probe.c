/* The malloc probe: reads the queue of malloc's events, and divides RSS into its parts. */
#include "blocks.h"
#include "memattach/base/scope.h"
#include "memattach/model/native.h"
#include "memattach/os/proc/usage.h"
#include "memattach/rss/measure.h"

static struct error *adapt(const struct ruby *ruby, const struct probe_ops **ops)
{
    (void)ops;
    if (!ruby->layout.is_classic)
        return NULL;
    return error_new("--native needs Ruby 2.5 or later, and it runs %s. Run without --native",
                     ruby->version);
}

static struct error *demand(struct probe *probe, struct probe_demand *demand)
{
    /* The agent's cache of sites stays valid only if it sees code and classes being allocated. */
    struct objects *objects = objects_of(probe->base);
    objects->records_all = objects->thread_starts = objects->thread_ends = true;
    demand->least_buffer = queue_bytes(QUEUE_LEAST_WORDS);
    demand->most_buffer = queue_bytes(QUEUE_WORDS);
    return NULL;
}

static uint64_t fit(struct probe *probe, uint64_t offered)
{
    uint64_t words = QUEUE_WORDS;
    while (words > QUEUE_LEAST_WORDS && queue_bytes(words) > offered)
        words /= 2;
    blocks_of(probe)->queue_words = words;
    return queue_bytes(words);
}

static struct error *name_caller(void *probe, uint64_t address, const char **library,
                                 const char **function)
{
    return callers_name(&blocks_of(probe)->callers, address, library, function);
}

static bool read_place(void *context, uint64_t iseq, uint64_t pc, bool innermost,
                       struct ruby_place *place)
{
    const struct probe *probe = context;
    return ruby_read_place(&probe->plan->ruby, iseq, pc, innermost, place);
}

/* The process can write to the table, so the search for a place is bounded. */
static void publish_rules(struct blocks *blocks)
{
    const struct helper_calls *calls = &blocks->helper_calls;
    uint64_t *rules = ((struct queue *)blocks->probe.shared)->rules;
    while (blocks->published_rules < MIN(calls->count, QUEUE_RULE_LIMIT)) {
        const struct helper_call *call = &calls->items[blocks->published_rules++];
        uint64_t place = queue_rule_home(call->return_address);
        while (place < QUEUE_RULES - 1 && rules[place])
            place++;
        __atomic_store_n(&rules[place],
                         call->return_address | (uint64_t)call->frame_words << RING_ADDRESS_BITS,
                         __ATOMIC_RELAXED);
    }
}

static struct error *start(struct probe *probe, const struct tracee *tracee)
{
    struct blocks *blocks = blocks_of(probe);
    struct queue *queue = probe->shared;
    TRY(blocks_enter_threads(blocks, tracee));
    blocks->callers.process = probe->plan->process;
    publish_rules(blocks);
    TRY(block_tally_create(&blocks->tally, objects_of(probe->base)->tally, queue,
                           blocks->queue_words,
                           (struct block_namer){name_caller, read_place, probe}));
    /* The first drain lifts this limit. */
    queue->limit = budget_scale(blocks->queue_words, probe->plan->budget.affordable_share);
    return NULL;
}

static void prepay_queue(struct probe *probe)
{
    const volatile char *queue = probe->shared;
    for (uint64_t at = 0; probe->plan->budget.is_prepaid && at < probe->shared_bytes;
         at += PAGE_BYTES)
        (void)queue[at];
}

static uint64_t gcs_so_far(const struct probe *probe)
{
    return MAX(tally_gcs(objects_of(probe->base)->tally),
               attachment_status(probe->attachment)->latest.counters.gcs);
}

static struct error *drain(struct probe *probe, bool last, uint64_t *bytes)
{
    return block_tally_drain(blocks_of(probe)->tally, gcs_so_far(probe), last, bytes);
}

static struct error *set_aside(struct probe *probe, struct backlog *backlog, uint64_t *bytes)
{
    return block_tally_set_aside(blocks_of(probe)->tally, backlog, bytes);
}

static struct error *replay(struct probe *probe, const struct backlog *backlog)
{
    return block_tally_replay(blocks_of(probe)->tally, gcs_so_far(probe), backlog);
}

static void notice_new_libraries(struct probe *probe)
{
    struct blocks *blocks = blocks_of(probe);
    pid_t pid = probe->plan->process->pid;
    uint64_t library_bytes = proc_library_bytes(pid);
    if (!library_bytes || library_bytes == blocks->library_bytes)
        return;
    blocks->library_bytes = library_bytes;
    AUTO(maps_deinit) struct maps maps = {0};
    error_destroy(maps_read(&maps, pid));
    error_destroy(blocks_find_helpers(blocks, &maps));
    publish_rules(blocks);
    attachment_lock(probe->attachment);
    callers_refresh(&blocks->callers);
    attachment_unlock(probe->attachment);
}

static void read_drops(const struct probe *probe, struct readings *readings)
{
    readings->dropped += block_tally_facts(blocks_of(probe)->tally).dropped;
}

static void measure_memory(struct probe *probe)
{
    const struct process *process = probe->plan->process;
    if (journal_is_in(&probe->plan->injection.journal, &process->memory))
        rss_measure(process, RSS_MEASURE_SECONDS, &blocks_of(probe)->memory);
}

static struct error *warn(const struct probe *probe, struct block_facts facts,
                          struct profile *profile)
{
    const struct blocks *blocks = blocks_of(probe);
    struct import_facts imports = imports_facts(probe->plan->imports);
    if (facts.dropped)
        TRY(profile_warn(profile, "native_dropped",
                         "%lu calls of malloc and free were dropped because memattach fell behind, "
                         "so malloc's counts are too low and its live bytes uncertain. Give "
                         "memattach more CPU.",
                         facts.dropped));
    else if (facts.implied_frees)
        TRY(profile_warn(
            profile, "native_missed_frees",
            "The frees of %lu blocks were missed, so malloc's live bytes may be too high.",
            facts.implied_frees));
    if (imports.missed_entries)
        TRY(profile_warn(profile, "native_partial",
                         "%zu of the allocator's functions could be hooked only where libraries "
                         "call them by name. Calls through pointers, and the first of a library "
                         "that is loaded later, are not seen, so live bytes may be wrong.",
                         imports.missed_entries));
    if (blocks->allocator.hides_new)
        TRY(profile_warn(profile, "native_without_new",
                         "The allocator has a C++ `new` of its own, which is not followed."));
    if (!blocks->knows_threads)
        TRY(profile_warn(profile, "native_without_lines",
                         "This Ruby's threads are not laid out as memattach expects, so blocks "
                         "from malloc have no Ruby lines."));
    else if (!probe->plan->sites.sees_threads_end)
        TRY(profile_warn(profile, "native_without_lines",
                         "memattach cannot see this Ruby's threads end, so only the main thread's "
                         "blocks from malloc have Ruby lines."));
    return NULL;
}

/* The objects probe has filled in the counts, which are in its tally. */
static struct error *fill(struct probe *probe, enum tally_detail detail, bool end_interval,
                          struct profile *profile)
{
    (void)detail;
    struct blocks *blocks = blocks_of(probe);
    struct block_facts facts = block_tally_facts(blocks->tally);
    profile->native->dropped = facts.dropped - blocks->dropped_before;
    profile->memory = blocks->memory;
    if (end_interval) {
        blocks->dropped_before = facts.dropped;
        blocks->memory = (struct memory_parts){0};
    }
    TRY(profile_describe_native(profile));
    return warn(probe, facts, profile);
}

static void deinit(struct probe *probe)
{
    struct blocks *blocks = blocks_of(probe);
    callers_deinit(&blocks->callers);
    allocator_deinit(&blocks->allocator);
    vec_deinit(&blocks->helper_calls);
    vec_deinit(&blocks->searched);
}

const struct probe_ops malloc_probe = {
    .size = sizeof(struct blocks),
    .needs = &objects_probe,
    .part = "malloc",
    .adapt = adapt,
    .demand = demand,
    .fit = fit,
    .plan = blocks_plan,
    .complete = blocks_find_threads,
    .start = start,
    .resume = prepay_queue,
    .drain = drain,
    .set_aside = set_aside,
    .replay = replay,
    .tick = notice_new_libraries,
    .read = read_drops,
    .measure_at_end = measure_memory,
    .fill = fill,
    .deinit = deinit,
};
