/* Times the GC, from looks at during_gc that follow each change of it. */
#include "agent.h"

/* Ruby leaves the GC for an instant between some of its phases. */
#define SAME_PAUSE_TICKS 10000

HOOK void look_at_gc(void);

static uint64_t births_of(uint32_t place)
{
    uint64_t births = 0;
    for (size_t type = 0; type < OBJECT_TYPES; type++)
        births += SHARED->objects[type] + SHARED->counts[place].objects[type];
    return births;
}

static void begin_pause(void)
{
    GATE->pause_place = thread_place();
    GATE->pause_births = births_of(GATE->pause_place);
    GATE->pause_gc_count = gc_count();
    __atomic_store_n(&GATE->pause_started, ticks_now(), __ATOMIC_RELEASE);
}

static void count_pause(struct gc_meter *meter, bool is_new, uint64_t ticks)
{
    meter->runs += gc_count() - GATE->pause_gc_count;
    meter->pauses += is_new || !meter->pauses;
    meter->ticks += ticks;
    uint64_t whole = GATE->pause_ticks < meter->ticks ? GATE->pause_ticks : meter->ticks;
    meter->longest = whole > meter->longest ? whole : meter->longest;
}

static void end_pause(void)
{
    uint64_t now = ticks_now(),
             started = __atomic_exchange_n(&GATE->pause_started, 0, __ATOMIC_ACQUIRE);
    if (!started)
        return; /* another Ractor has looked first */
    /* Nothing is born during a GC, so then its true end was missed. */
    if (GATE->pause_place < TRACE_THREADS && births_of(GATE->pause_place) != GATE->pause_births) {
        SHARED->unpaired_pauses++;
        return;
    }
    bool is_new = ticks_between(GATE->pause_ended, started) > SAME_PAUSE_TICKS;
    uint64_t ticks = ticks_between(is_new ? started : GATE->pause_ended, now);
    GATE->pause_ticks = (is_new ? 0 : GATE->pause_ticks) + ticks;
    GATE->pause_ended = now;

    uint32_t place = thread_place();
    struct request_record *request = current_request(place);
    count_pause(&SHARED->counts[place].gc, is_new, ticks);
    if (request)
        count_pause(&request->counts.gc, is_new, ticks);
}

static HOOK __attribute__((noinline)) void note_change(void)
{
    if (GATE->pause_started)
        end_pause();
    else
        begin_pause();
}

void look_at_gc(void)
{
    if (gate.ring && !(AT(uint8_t, trace_config.gc_flags) & GC_FLAG_DURING) != !GATE->pause_started)
        note_change();
}
