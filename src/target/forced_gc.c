#include "memattach/target/forced_gc.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/os/tracee/tracee.h"

#define POLL_SECONDS 0.002
#define TIMEOUT_SECONDS 3
#define LONGEST_GC_SECONDS 30

struct state {
    struct ruby_counters counters;
    uint8_t flags;
    uint32_t reasons;
    uint64_t bytes, limit;
};

/* False unless the VM is the one that we attached to, and is not about to shut down. */
static bool read_state(const struct forced_gc *forced_gc, const struct attachment *attachment,
                       struct state *state)
{
    const struct gc_triggers *at = &forced_gc->triggers;
    const struct memory *memory = &attachment_process(attachment)->memory;
    *state = (struct state){0};
    return attachment_is_patched(attachment) &&
           memory_read(memory, at->flags, &state->flags, sizeof(state->flags)) &&
           memory_read(memory, at->major_reasons, &state->reasons, sizeof(state->reasons)) &&
           memory_word(memory, at->malloc_bytes, &state->bytes) &&
           memory_word(memory, at->malloc_limit, &state->limit) &&
           ruby_vm_read(attachment_vm(attachment), &state->counters) &&
           (state->flags & GC_FLAGS_AT_EXIT) != GC_FLAGS_AT_EXIT;
}

/* Ruby would answer each request with a minor GC, and keep the request for later. */
static bool refuses_major(const struct forced_gc *forced_gc, const struct attachment *attachment)
{
    uint8_t allowed;
    return forced_gc->stage == FORCED_GC_MARKING && forced_gc->triggers.allows_major &&
           memory_read(&attachment_process(attachment)->memory, forced_gc->triggers.allows_major,
                       &allowed, sizeof(allowed)) &&
           !allowed;
}

static void undo_request(struct forced_gc *forced_gc, struct state *state)
{
    if (forced_gc->added_at == state->counters.gcs)
        state->bytes = EXCESS(state->bytes, forced_gc->added);
    else if (forced_gc->added)
        state->limit = MIN(state->limit, forced_gc->limit);
    forced_gc->added = 0;
    state->reasons &= ~(uint32_t)GC_MAJOR_BY_FORCE;
}

static bool is_stage_over(const struct forced_gc *forced_gc, const struct state *state)
{
    return forced_gc->stage == FORCED_GC_MARKING ? state->counters.major_gcs > forced_gc->major_gcs
                                                 : state->counters.gcs > forced_gc->gcs;
}

static void request_gc(struct forced_gc *forced_gc, struct state *state)
{
    undo_request(forced_gc, state);
    if (is_stage_over(forced_gc, state)) {
        forced_gc->stage =
            forced_gc->stage == FORCED_GC_MARKING ? FORCED_GC_SWEEPING : FORCED_GC_NONE;
        forced_gc->gcs = state->counters.gcs;
    }
    if (forced_gc->stage == FORCED_GC_NONE)
        return;
    if (forced_gc->stage == FORCED_GC_MARKING)
        state->reasons |= GC_MAJOR_BY_FORCE;
    /* Ruby first finishes a sweep that is under way, and what that frees comes off the count. */
    forced_gc->limit = state->limit;
    forced_gc->added = 2 * state->limit;
    forced_gc->added_at = state->counters.gcs;
    state->bytes += forced_gc->added;
}

/* In a pause, since the process could otherwise free the objspace or exec between our reads and
 * writes. If the pause fails, the next call tries again. */
static void change(struct forced_gc *forced_gc, struct attachment *attachment,
                   void (*how)(struct forced_gc *, struct state *))
{
    const struct gc_triggers *at = &forced_gc->triggers;
    const struct process *process = attachment_process(attachment);
    struct tracee tracee;
    struct state state;
    if (succeeded(tracee_stop(&tracee, process)) && read_state(forced_gc, attachment, &state)) {
        how(forced_gc, &state);
        process_write(process, at->malloc_limit, &state.limit, sizeof(state.limit));
        process_write(process, at->major_reasons, &state.reasons, sizeof(state.reasons));
        process_write(process, at->malloc_bytes, &state.bytes, sizeof(state.bytes));
    }
    attachment_note_pause(attachment, tracee_resume(&tracee));
}

static bool has_flag(const struct forced_gc *forced_gc, const struct attachment *attachment,
                     uint8_t flag)
{
    struct state state;
    return read_state(forced_gc, attachment, &state) && state.flags & flag;
}

static const char *obstacle(const struct forced_gc *forced_gc, const struct attachment *attachment)
{
    if (refuses_major(forced_gc, attachment))
        return "it has turned major GCs off with GC.config(rgengc_allow_full_mark: false)";
    if (has_flag(forced_gc, attachment, GC_FLAG_DISABLED))
        return "it has disabled its GC";
    return has_flag(forced_gc, attachment, GC_FLAG_DURING) ? "its GC takes too long" : "it is idle";
}

static struct error *gc_did_not_run(const struct forced_gc *forced_gc,
                                    const struct attachment *attachment)
{
    return error_new(
        "process %d did not %s the major GC that --gc asked for, because %s. Its live counts "
        "therefore include old garbage; a snapshot from `memattach heap` would not",
        attachment_process(attachment)->pid,
        forced_gc->stage == FORCED_GC_MARKING ? "start" : "finish",
        obstacle(forced_gc, attachment));
}

struct error *forced_gc_start(struct forced_gc *forced_gc, struct attachment *attachment)
{
    struct gc_triggers triggers = forced_gc->triggers;
    struct state state;
    if (!triggers.flags)
        TRY(error_prefix(
            ruby_find_gc_triggers(attachment_vm(attachment), &triggers),
            "--gc cannot force a GC in process %d: ", attachment_process(attachment)->pid));
    forced_gc->triggers = triggers;
    if (!read_state(forced_gc, attachment, &state))
        return NULL;
    forced_gc->stage = FORCED_GC_MARKING;
    forced_gc->major_gcs = state.counters.major_gcs;
    if (refuses_major(forced_gc, attachment)) {
        struct error *error = gc_did_not_run(forced_gc, attachment);
        forced_gc->stage = FORCED_GC_NONE;
        return error;
    }
    change(forced_gc, attachment, request_gc);
    return NULL;
}

static void give_up(struct forced_gc *forced_gc, struct attachment *attachment)
{
    notify_error(attachment_settings(attachment), gc_did_not_run(forced_gc, attachment));
    forced_gc_withdraw(forced_gc, attachment);
}

void forced_gc_advance(struct forced_gc *forced_gc, struct attachment *attachment)
{
    struct state state;
    if (forced_gc->stage == FORCED_GC_NONE)
        return;
    if (!read_state(forced_gc, attachment, &state))
        forced_gc->stage = FORCED_GC_NONE;
    else if (!is_stage_over(forced_gc, &state) && refuses_major(forced_gc, attachment))
        give_up(forced_gc, attachment);
    else if (!(state.flags & GC_FLAG_DURING) &&
             (is_stage_over(forced_gc, &state) || state.bytes <= state.limit))
        change(forced_gc, attachment, request_gc);
}

void forced_gc_withdraw(struct forced_gc *forced_gc, struct attachment *attachment)
{
    if (forced_gc->stage != FORCED_GC_NONE)
        change(forced_gc, attachment, undo_request);
    forced_gc->stage = FORCED_GC_NONE;
}

static void await_all(const struct session *session, struct forced_gc *forced_gcs)
{
    double start = clock_now(), last_seen_in_gc = start;
    for (bool waiting = true; waiting && clock_now() < MIN(last_seen_in_gc + TIMEOUT_SECONDS,
                                                           start + LONGEST_GC_SECONDS);) {
        clock_sleep(POLL_SECONDS);
        waiting = false;
        for (size_t i = 0; i < session_count(session); i++) {
            struct attachment *attachment = session_attachment(session, i);
            forced_gc_advance(&forced_gcs[i], attachment);
            waiting |= forced_gcs[i].stage != FORCED_GC_NONE;
            if (forced_gcs[i].stage != FORCED_GC_NONE &&
                has_flag(&forced_gcs[i], attachment, GC_FLAG_DURING))
                last_seen_in_gc = clock_now();
        }
    }
}

struct error *session_force_gc(struct session *session)
{
    AUTO_FREE struct forced_gc *forced_gcs =
        calloc(session_count(session) + 1, sizeof(*forced_gcs));
    if (!forced_gcs)
        return error_no_memory();
    for (size_t i = 0; i < session_count(session); i++) {
        struct attachment *attachment = session_attachment(session, i);
        notify_error(attachment_settings(attachment), forced_gc_start(&forced_gcs[i], attachment));
    }
    await_all(session, forced_gcs);
    for (size_t i = 0; i < session_count(session); i++)
        if (forced_gcs[i].stage != FORCED_GC_NONE)
            give_up(&forced_gcs[i], session_attachment(session, i));
    return NULL;
}
