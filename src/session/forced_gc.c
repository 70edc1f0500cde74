#include "memattach/session/forced_gc.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#define POLL_SECONDS 0.002
#define PATIENCE_SECONDS 3
#define LONGEST_GC_SECONDS 30

struct state {
    struct ruby_counters counters;
    uint8_t flags;
    uint32_t reasons;
    uint64_t bytes, limit;
};

/* False unless the VM is the one that we attached to, and is not about to shut down. */
static bool read_state(const struct collection *collection, const struct attachment *attachment,
                       struct state *state)
{
    const struct gc_triggers *at = &collection->triggers;
    const struct memory *memory = &attachment->process.memory;
    *state = (struct state){0};
    return journal_is_in(&attachment->plan.injection.journal, memory) &&
           memory_read(memory, at->flags, &state->flags, sizeof(state->flags)) &&
           memory_read(memory, at->major_reasons, &state->reasons, sizeof(state->reasons)) &&
           memory_word(memory, at->malloc_bytes, &state->bytes) &&
           memory_word(memory, at->malloc_limit, &state->limit) &&
           ruby_vm_read(&attachment->plan.vm, &state->counters) &&
           (state->flags & GC_FLAGS_AT_EXIT) != GC_FLAGS_AT_EXIT;
}

/* Ruby would answer each request with a minor GC, and keep the request for later. */
static bool refuses_major(const struct collection *collection, const struct attachment *attachment)
{
    uint8_t allowed;
    return collection->stage == COLLECTION_MARKING && collection->triggers.allows_major &&
           memory_read(&attachment->process.memory, collection->triggers.allows_major, &allowed,
                       sizeof(allowed)) &&
           !allowed;
}

static void take_back(struct collection *collection, struct state *state)
{
    if (collection->added_at == state->counters.gcs)
        state->bytes -= MIN(state->bytes, collection->added);
    else if (collection->added)
        state->limit = MIN(state->limit, collection->limit);
    collection->added = 0;
    state->reasons &= ~(uint32_t)GC_MAJOR_BY_FORCE;
}

static bool is_stage_over(const struct collection *collection, const struct state *state)
{
    return collection->stage == COLLECTION_MARKING
               ? state->counters.major_gcs > collection->major_gcs
               : state->counters.gcs > collection->gcs;
}

static void press(struct collection *collection, struct state *state)
{
    take_back(collection, state);
    if (is_stage_over(collection, state)) {
        collection->stage =
            collection->stage == COLLECTION_MARKING ? COLLECTION_SWEEPING : COLLECTION_NONE;
        collection->gcs = state->counters.gcs;
    }
    if (collection->stage == COLLECTION_NONE)
        return;
    if (collection->stage == COLLECTION_MARKING)
        state->reasons |= GC_MAJOR_BY_FORCE;
    /* Ruby first finishes a sweep that is under way, and what that frees comes off the count. */
    collection->limit = state->limit;
    collection->added = 2 * state->limit;
    collection->added_at = state->counters.gcs;
    state->bytes += collection->added;
}

/* In a pause, since the process could otherwise free the objspace or exec under our hands. If the
 * pause fails, the next call tries again. */
static void change(struct collection *collection, struct attachment *attachment,
                   void (*how)(struct collection *, struct state *))
{
    const struct gc_triggers *at = &collection->triggers;
    const struct process *process = &attachment->process;
    struct tracee tracee;
    struct state state;
    struct error *error = tracee_stop(&tracee, process);
    if (!error && read_state(collection, attachment, &state)) {
        how(collection, &state);
        process_write(process, at->malloc_limit, &state.limit, sizeof(state.limit));
        process_write(process, at->major_reasons, &state.reasons, sizeof(state.reasons));
        process_write(process, at->malloc_bytes, &state.bytes, sizeof(state.bytes));
    }
    double pause = tracee_resume(&tracee);
    attachment->longest_pause = MAX(attachment->longest_pause, pause);
    error_destroy(error);
}

static bool has_flag(const struct collection *collection, const struct attachment *attachment,
                     uint8_t flag)
{
    struct state state;
    return read_state(collection, attachment, &state) && state.flags & flag;
}

static const char *obstacle(const struct collection *collection,
                            const struct attachment *attachment)
{
    if (refuses_major(collection, attachment))
        return "it has turned major GCs off with GC.config(rgengc_allow_full_mark: false)";
    if (has_flag(collection, attachment, GC_FLAG_DISABLED))
        return "it has disabled its GC";
    return has_flag(collection, attachment, GC_FLAG_DURING) ? "its GC takes too long"
                                                            : "it is idle";
}

static struct error *not_collected(const struct collection *collection,
                                   const struct attachment *attachment)
{
    return error_new("process %d did not %s the major GC that --gc asked for, as %s. So its live "
                     "counts include old garbage, which `memattach heap` leaves out",
                     attachment->process.pid,
                     collection->stage == COLLECTION_MARKING ? "start" : "finish",
                     obstacle(collection, attachment));
}

struct error *collection_start(struct collection *collection, struct attachment *attachment)
{
    struct gc_triggers triggers = collection->triggers;
    struct state state;
    if (!triggers.flags)
        TRY(error_prefix(ruby_find_gc_triggers(&attachment->plan.vm, &triggers),
                         "--gc cannot force a GC in process %d: ", attachment->process.pid));
    collection->triggers = triggers;
    if (!read_state(collection, attachment, &state))
        return NULL;
    collection->stage = COLLECTION_MARKING;
    collection->major_gcs = state.counters.major_gcs;
    if (refuses_major(collection, attachment)) {
        struct error *error = not_collected(collection, attachment);
        collection->stage = COLLECTION_NONE;
        return error;
    }
    change(collection, attachment, press);
    return NULL;
}

static void give_up(struct collection *collection, struct attachment *attachment)
{
    struct error *error = not_collected(collection, attachment);
    attachment->settings.notify("%s", error->message);
    error_destroy(error);
    collection_withdraw(collection, attachment);
}

void collection_advance(struct collection *collection, struct attachment *attachment)
{
    struct state state;
    if (collection->stage == COLLECTION_NONE)
        return;
    if (!read_state(collection, attachment, &state))
        collection->stage = COLLECTION_NONE;
    else if (!is_stage_over(collection, &state) && refuses_major(collection, attachment))
        give_up(collection, attachment);
    else if (!(state.flags & GC_FLAG_DURING) &&
             (is_stage_over(collection, &state) || state.bytes <= state.limit))
        change(collection, attachment, press);
}

void collection_withdraw(struct collection *collection, struct attachment *attachment)
{
    if (collection->stage != COLLECTION_NONE)
        change(collection, attachment, take_back);
    collection->stage = COLLECTION_NONE;
}

static void await_all(const struct session *session, struct collection *collections)
{
    double start = clock_now(), last_sign = start;
    for (bool waiting = true;
         waiting && clock_now() < MIN(last_sign + PATIENCE_SECONDS, start + LONGEST_GC_SECONDS);) {
        clock_sleep(POLL_SECONDS);
        waiting = false;
        for (size_t i = 0; i < session_count(session); i++) {
            struct attachment *attachment = session_attachment(session, i);
            collection_advance(&collections[i], attachment);
            waiting |= collections[i].stage != COLLECTION_NONE;
            if (collections[i].stage != COLLECTION_NONE &&
                has_flag(&collections[i], attachment, GC_FLAG_DURING))
                last_sign = clock_now();
        }
    }
}

struct error *session_collect(struct session *session)
{
    AUTO_FREE struct collection *collections =
        calloc(session_count(session) + 1, sizeof(*collections));
    if (!collections)
        return error_no_memory();
    for (size_t i = 0; i < session_count(session); i++) {
        struct attachment *attachment = session_attachment(session, i);
        struct error *error = collection_start(&collections[i], attachment);
        if (error)
            attachment->settings.notify("%s", error->message);
        error_destroy(error);
    }
    await_all(session, collections);
    for (size_t i = 0; i < session_count(session); i++)
        if (collections[i].stage != COLLECTION_NONE)
            give_up(&collections[i], session_attachment(session, i));
    return NULL;
}
