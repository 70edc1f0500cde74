/* Reads the ring into the tally, for any Ruby. */
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "objects.h"

/* Touching this much of the ring spares the target the page faults. It uses more only if the
 * reader falls behind. */
#define WARM_RING_BYTES (UINT64_C(4) << 20)
#define CHECK_SECONDS 1.0

_Static_assert(sizeof(struct shared_header) <= sizeof(((struct ring_header *)0)->reserved), "ring");

uint64_t objects_fit(struct probe *probe, uint64_t offered)
{
    (void)probe;
    uint64_t bytes = offered / RING_BLOCK_BYTES * RING_BLOCK_BYTES;
    return MIN(MAX(bytes, RING_LEAST_BYTES), RING_BYTES);
}

struct error *objects_start(struct probe *probe, const struct tracee *tracee)
{
    (void)tracee;
    struct objects *objects = objects_of(probe);
    const struct plan *plan = probe->plan;
    struct ring_header *ring = probe->shared;
    TRY(ring_reader_create(&objects->reader, ring));
    ring->inquiry.sample_rate = plan->settings->sample_rate;
    if (!objects->records_all || plan->settings->keeps_watch)
        ring->inquiry.version = 0; /* we have no sites to give to another memattach's snapshot */
    TRY(tally_create(&objects->tally, &plan->ruby.layout, plan->settings->sample_rate, ring));
    if (objects->counts_followed)
        tally_count_followed(objects->tally);
    tally_set_pace(objects->tally, plan->process->pid, plan->settings->samples_per_second,
                   plan->settings->thins_stacks ? plan->settings->stack_rate : 0);
    if (plan->settings->keeps_watch)
        tally_pace_strictly(objects->tally);
    uint64_t affordable = budget_scale(probe->shared_bytes, plan->budget.affordable_share);
    ring_reader_open(objects->reader, MAX(affordable, RING_LEAST_BYTES));
    return NULL;
}

void objects_resume(struct probe *probe)
{
    struct ring_reader *reader = objects_of(probe)->reader;
    const char *ring = probe->shared;
    uint64_t wanted = probe->plan->settings->keeps_watch ? 0 : WARM_RING_BYTES;
    uint64_t warm =
        probe->plan->budget.is_prepaid ? probe->shared_bytes : MIN(probe->shared_bytes, wanted);
    for (uint64_t at = 0; at < warm; at += RING_BLOCK_BYTES) {
        touch_pages(ring + at, RING_BLOCK_BYTES);
        ring_reader_open(reader, at + RING_BLOCK_BYTES);
    }
    ring_reader_open(reader, probe->shared_bytes);
}

struct error *objects_drain(struct probe *probe, bool last, uint64_t *bytes)
{
    return tally_drain(objects_of(probe)->tally, objects_of(probe)->reader, last, bytes);
}

struct error *objects_set_aside(struct probe *probe, struct backlog *backlog, uint64_t *bytes)
{
    return tally_set_aside(objects_of(probe)->tally, objects_of(probe)->reader, backlog, bytes);
}

struct error *objects_replay(struct probe *probe, const struct backlog *backlog)
{
    return tally_replay(objects_of(probe)->tally, backlog);
}

/* With hooks on refills alone, a free shows only once its page is used again, which may be never.
 */
void objects_tick(struct probe *probe)
{
    struct objects *objects = objects_of(probe);
    if (!probe->plan->sites.page_freelist || clock_now() - objects->checked_at < CHECK_SECONDS)
        return;
    objects->checked_at = clock_now();
    attachment_lock(probe->attachment);
    if (!attachment_drain_locked(probe->attachment))
        tally_free_empty_slots(objects->tally, &probe->plan->process->memory,
                               attachment_status(probe->attachment)->latest.counters.gcs);
    attachment_unlock(probe->attachment);
}

/* The hooks see a move only when its old slot is swept, which may be long after the VM has counted
 * it. So the VM's total is used where it has one. That total leaves out the moves back, by which
 * Ruby undoes a move, and it is raised a moment before the count of allocations. */
static uint64_t counted_moves(const struct probe *probe, const struct tally_facts *facts,
                              const struct ruby_counters *now)
{
    const struct ruby_counters *start = &attachment_status(probe->attachment)->attached.counters;
    if (!ruby_counts_moves(&probe->plan->vm))
        return 0;
    if (!now->moves)
        return facts->moves + now->pending_moves;
    return now->moves - start->moves + facts->undone_moves + 1;
}

void objects_read(const struct probe *probe, struct readings *readings)
{
    const struct tally_facts *facts = tally_facts(objects_of(probe)->tally);
    struct ruby_counters *counters = &readings->counters;
    /* The agent's copies of the VM's counters outlast the process. */
    counters->allocated = MAX(counters->allocated, facts->vm_allocated);
    counters->moves = MAX(counters->moves, facts->vm_moves);
    readings->allocated = facts->allocations;
    readings->live = facts->live;
    readings->counted_moves = counted_moves(probe, facts, counters);
    readings->dropped += ring_dropped(objects_of(probe)->reader);
}

bool objects_measure_step(struct probe *probe, size_t *cursor)
{
    return tally_measure_buffers(objects_of(probe)->tally, &probe->plan->process->memory, cursor);
}

struct heap_gaps objects_halt(const struct attachment *attachment)
{
    struct ring_reader *reader = objects_of(attachment_probe(attachment, &objects_probe))->reader;
    ring_halt(reader);
    return (struct heap_gaps){.dropped = ring_dropped(reader),
                              .sample_rate = attachment_settings(attachment)->sample_rate};
}

struct error *objects_take_origins(struct attachment *attachment, struct origins **origins)
{
    const struct objects *objects = objects_of(attachment_probe(attachment, &objects_probe));
    const struct error *read_error = attachment_drain_locked(attachment);
    ring_resume(objects->reader);
    if (read_error)
        return error_new("its profile ended early, so sites would be wrong: %s",
                         read_error->message);
    return origins_create(origins, objects->tally);
}

void objects_deinit(struct probe *probe)
{
    tally_destroy(objects_of(probe)->tally);
    ring_reader_destroy(objects_of(probe)->reader);
}
