#include "buffers.h"
#include "../probes/malloc/native.h"
#include "memattach/base/scope.h"
#include "memattach/model/trace.h"
#include "memattach/protocol/malloc.h"
#include "memattach/protocol/trace.h"

/* Touching these spares the target the faults. Only a reader that falls behind makes it use more.
 */
#define WARM_RING_BYTES (UINT64_C(4) << 20)

static uint64_t scaled(uint64_t amount, double share)
{
    return (uint64_t)((double)amount * share);
}

static struct demand demand_of(const struct settings *settings, uint64_t private_bytes)
{
    struct demand demand = {private_bytes, JOURNAL_BYTES + AGENT_CODE_BYTES, RING_LEAST_BYTES,
                            RING_BYTES};
    if (settings->native) {
        demand.least_buffers += queue_bytes(QUEUE_LEAST_WORDS);
        demand.most_buffers += queue_bytes(QUEUE_WORDS);
    } else if (settings->trace && settings->trace->wants_requests) {
        demand.other_bytes += sizeof(struct trace_shared) + sizeof(struct context_shared);
    } else if (settings->trace) {
        demand.other_bytes += sizeof(struct trace_shared);
        demand.most_buffers = RING_LEAST_BYTES; /* it puts nothing in the ring */
    }
    return demand;
}

struct error *buffers_plan(struct plan *plan, const struct settings *settings,
                           uint64_t private_bytes, uint64_t *shared_bytes)
{
    struct demand demand = demand_of(settings, private_bytes);
    struct budget *budget = &plan->budget;
    TRY(budget_make(budget, plan->process->pid, &plan->survey.maps, settings, demand));
    plan->queue_words = settings->native ? QUEUE_WORDS : 0;
    while (plan->queue_words > MAX(scaled(QUEUE_WORDS, budget->share), QUEUE_LEAST_WORDS))
        plan->queue_words /= 2;
    uint64_t queue = settings->native ? queue_bytes(plan->queue_words) : 0;
    uint64_t ring = (budget->buffers - queue) / RING_BLOCK_BYTES * RING_BLOCK_BYTES;
    plan->ring_bytes = MIN(MAX(ring, RING_LEAST_BYTES), RING_BYTES);
    uint64_t records = demand.other_bytes - JOURNAL_BYTES - AGENT_CODE_BYTES;
    *shared_bytes = ROUND_UP(plan->ring_bytes + queue + records, PAGE_BYTES);
    return NULL;
}

void buffers_hold_back(struct attachment *attachment)
{
    const struct plan *plan = &attachment->plan;
    double share = plan->budget.affordable_share;
    ring_reader_open(attachment->reader, MAX(scaled(plan->ring_bytes, share), RING_LEAST_BYTES));
    /* The first drain lifts this. */
    if (plan->native)
        ((struct queue *)plan_after_ring(plan))->limit = scaled(plan->queue_words, share);
}

void buffers_open(struct attachment *attachment)
{
    const struct plan *plan = &attachment->plan;
    const volatile char *shared = (const volatile char *)plan->injection.shared;
    uint64_t warm =
        plan->budget.is_prepaid ? plan->ring_bytes : MIN(plan->ring_bytes, WARM_RING_BYTES);
    for (uint64_t at = 0; at < warm; at += RING_BLOCK_BYTES) {
        for (uint64_t page = 0; page < RING_BLOCK_BYTES; page += PAGE_BYTES)
            (void)shared[at + page];
        ring_reader_open(attachment->reader, at + RING_BLOCK_BYTES);
    }
    ring_reader_open(attachment->reader, plan->ring_bytes);
    uint64_t queue = plan->budget.is_prepaid && plan->native ? queue_bytes(plan->queue_words) : 0;
    for (uint64_t at = 0; at < queue; at += PAGE_BYTES)
        (void)shared[plan->ring_bytes + at];
}
