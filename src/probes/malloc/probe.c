#include "memattach/base/scope.h"
#include "memattach/malloc/arenas.h"
#include "memattach/model/native.h"
#include "memattach/os/proc/usage.h"
#include "native_state.h"

#define ARENA_SECONDS 5.0

static struct error *name_caller(void *context, uint64_t address, const char **library,
                                 const char **function)
{
    struct attachment *attachment = context;
    return callers_name(&attachment->native->callers, address, library, function);
}

static bool read_place(void *context, uint64_t iseq, uint64_t pc, bool innermost,
                       struct ruby_place *place)
{
    const struct attachment *attachment = context;
    return ruby_read_place(&attachment->plan.ruby, iseq, pc, innermost, place);
}

/* The process can write to the table, so the search for a place is bounded. */
static void publish_rules(struct attachment *attachment)
{
    struct native_reading *native = attachment->native;
    const struct helper_calls *calls = &attachment->plan.native->helper_calls;
    for (; native->rules < MIN(calls->count, QUEUE_RULE_LIMIT); native->rules++) {
        const struct helper_call *call = &calls->items[native->rules];
        uint64_t *rules = native->queue->rules, place = queue_rule_place(call->return_address);
        while (place < QUEUE_RULES - 1 && rules[place])
            place++;
        __atomic_store_n(&rules[place],
                         call->return_address | (uint64_t)call->frame_words << RING_ADDRESS_BITS,
                         __ATOMIC_RELAXED);
    }
}

struct error *native_start(struct attachment *attachment)
{
    if (!attachment->plan.native)
        return NULL;
    native_destroy(attachment->native);
    struct native_reading *native = attachment->native = calloc(1, sizeof(*native));
    if (!native)
        return error_no_memory();
    native->queue = plan_after_ring(&attachment->plan);
    native->callers.process = &attachment->process;
    publish_rules(attachment);
    return block_tally_create(&native->tally, attachment->tally, native->queue,
                              attachment->plan.queue_words,
                              (struct block_namer){name_caller, read_place, attachment});
}

void native_destroy(struct native_reading *native)
{
    if (!native)
        return;
    callers_deinit(&native->callers);
    free(native);
}

void native_tick(struct attachment *attachment)
{
    struct native_reading *native = attachment->native;
    uint64_t library_bytes = native ? proc_library_bytes(attachment->process.pid) : 0;
    if (!library_bytes || library_bytes == native->library_bytes)
        return;
    native->library_bytes = library_bytes;
    AUTO(maps_deinit) struct maps maps = {0};
    error_destroy(maps_read(&maps, attachment->process.pid));
    error_destroy(native_find_helpers(&attachment->plan, &maps));
    publish_rules(attachment);
    pthread_mutex_lock(&attachment->lock);
    callers_refresh(&native->callers);
    pthread_mutex_unlock(&attachment->lock);
}

void native_measure_memory(struct attachment *attachment)
{
    const struct process *process = &attachment->process;
    const struct journal *journal = &attachment->plan.injection.journal;
    struct resident_usage resident;
    if (!attachment->native || !journal_is_in(journal, &process->memory) ||
        !proc_read_resident(process->pid, journal->header.start, journal_end(journal),
                            journal->header.shared, &resident))
        return;
    struct memory_parts parts = {.rss_bytes = resident.all,
                                 .jit_bytes = resident.generated_code,
                                 .file_bytes = resident.files,
                                 .memattach_bytes = resident.set_apart};

    const struct allocator *allocator = &attachment->plan.native->allocator;
    struct ruby_heap_pages pages = {0};
    struct arena_usage arenas;
    parts.heap_known = ruby_measure_heap(&attachment->plan.vm, &pages);
    parts.heap_page_bytes = parts.heap_known ? pages.bytes : 0;
    parts.malloc_known = allocator->is_glibc && arenas_measure(process, &allocator->image,
                                                               pages.first, ARENA_SECONDS, &arenas);
    if (parts.malloc_known) {
        /* Older Rubies get their heap pages from malloc. */
        uint64_t of_pages = arenas.has_probe ? parts.heap_page_bytes : 0;
        parts.malloc_used_bytes = arenas.used_bytes - MIN(arenas.used_bytes, of_pages);
        parts.malloc_free_bytes = arenas.free_bytes;
        parts.malloc_arenas = arenas.arenas;
    }
    attachment->native->memory = parts;
}

static uint64_t gcs_so_far(const struct attachment *attachment)
{
    return MAX(tally_gcs(attachment->tally), attachment->latest.counters.gcs);
}

uint64_t native_dropped(const struct attachment *attachment)
{
    return attachment->native ? block_tally_facts(attachment->native->tally).dropped : 0;
}

struct error *native_drain(struct attachment *attachment, bool last, uint64_t *bytes)
{
    struct native_reading *native = attachment->native;
    return native ? block_tally_drain(native->tally, gcs_so_far(attachment), last, bytes) : NULL;
}

struct error *native_set_aside(struct attachment *attachment, struct backlog *backlog,
                               uint64_t *bytes)
{
    struct native_reading *native = attachment->native;
    return native ? block_tally_set_aside(native->tally, backlog, bytes) : NULL;
}

struct error *native_replay(struct attachment *attachment, const struct backlog *backlog)
{
    struct native_reading *native = attachment->native;
    return native ? block_tally_replay(native->tally, gcs_so_far(attachment), backlog) : NULL;
}

static struct error *warn(const struct attachment *attachment, struct block_facts facts,
                          struct profile *profile)
{
    const struct native_plan *plan = attachment->plan.native;
    struct import_facts imports = imports_facts(attachment->plan.imports);
    if (facts.dropped)
        TRY(profile_warn(profile, "native_dropped",
                         "%lu calls of malloc and free were dropped because memattach fell behind, "
                         "so malloc's counts are too low and its live bytes uncertain. Give "
                         "memattach more CPU.",
                         facts.dropped));
    else if (facts.implied_frees)
        TRY(profile_warn(profile, "native_missed_frees",
                         "%lu blocks were freed unseen, so malloc's live bytes may be too high.",
                         facts.implied_frees));
    if (imports.missed_entries)
        TRY(profile_warn(profile, "native_partial",
                         "%zu of the allocator's functions could be hooked only where libraries "
                         "call them by name. Calls through pointers, and the first of a library "
                         "that is loaded later, are not seen, so live bytes may be wrong.",
                         imports.missed_entries));
    if (plan->allocator.hides_new)
        TRY(profile_warn(profile, "native_without_new",
                         "The allocator has a C++ `new` of its own, which is not followed."));
    if (!plan->knows_threads)
        TRY(profile_warn(profile, "native_without_lines",
                         "This Ruby's threads are not laid out as memattach expects, so blocks "
                         "from malloc have no Ruby lines."));
    else if (!attachment->plan.sites.sees_threads_end)
        TRY(profile_warn(profile, "native_without_lines",
                         "memattach cannot see this Ruby's threads end, so only the main thread's "
                         "blocks from malloc have Ruby lines."));
    return NULL;
}

struct error *native_profile(struct attachment *attachment, bool end_interval,
                             struct profile *profile)
{
    struct native_reading *native = attachment->native;
    if (!native)
        return NULL;
    struct block_facts facts = block_tally_facts(native->tally);
    TRY(profile_add_native(profile));
    profile->native->dropped = facts.dropped - native->interval_start.dropped;
    profile->memory = native->memory;
    if (end_interval) {
        native->interval_start = facts;
        native->memory = (struct memory_parts){0};
    }
    TRY(profile_describe_native(profile));
    return warn(attachment, facts, profile);
}
