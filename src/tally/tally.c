#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "origins_state.h"
#include "state.h"

#define LEAST_BUSY_SHARE 0.1 /* so that the gaps of an idle process narrow again */
#define TRIM_SECONDS 5

struct error *tally_create(struct tally **tally, const struct ruby_layout *layout,
                           uint32_t sample_rate, struct ring_header *ring)
{
    *tally = calloc(1, sizeof(**tally));
    if (!*tally)
        return error_no_memory();
    (*tally)->layout = *layout;
    (*tally)->sample_rate = sample_rate;
    (*tally)->ring = ring;
    (*tally)->now = (*tally)->trimmed_at = (*tally)->facts.peak_at = clock_now();
    return tables_init(&(*tally)->tables);
}

void tally_destroy(struct tally *tally)
{
    if (!tally)
        return;
    for (size_t i = 0; i < COUNT_OF(tally->lanes); i++) {
        free(tally->lanes[i].ids);
        vec_deinit(&tally->lanes[i].ids_with_rows);
        vec_deinit(&tally->lanes[i].stack.frames);
    }
    block_tally_destroy(tally->blocks);
    contexts_deinit(&tally->contexts);
    owned_deinit(&tally->owned);
    live_deinit(&tally->live);
    tables_deinit(&tally->tables);
    vec_deinit(&tally->row_buffers);
    vec_deinit(&tally->row_survivors);
    vec_deinit(&tally->stack_survivors);
    vec_deinit(&tally->stack_buffers);
    free(tally);
}

/* A site's first stacks weigh less, and come whatever the pace. Those of a loop with one busy line
 * find the CPU's caches warm, and cost too little to count. */
static void pace_stack(struct tally *tally, uint32_t row, uint64_t weight)
{
    if (!tally->paced_stack_rate || weight < tally->paced_stack_rate)
        return;
    weight = MIN(weight, (uint64_t)tally->paced_stack_rate * RING_MOST_STACK_THINNING);
    tally->paced_samples += row != tally->last_stack_row;
    tally->last_stack_row = row;
    tally->facts.stack_weights += weight;
    tally->facts.squared_stack_weights += weight * weight;
}

static struct error *end_stack(struct tally *tally, struct lane_state *lane, uint64_t payload)
{
    struct live_entry *entry = find_live(tally, payload & ~(uint64_t)RING_STACK_IS_CUT);
    struct sampled_stack *stack = &lane->stack;
    bool is_new = entry && !sample_of(&tally->tables, *entry);
    stack->cut = payload & RING_STACK_IS_CUT;
    if (is_new)
        pace_stack(tally, entry->owner, stack->weight);
    if (is_new)
        TRY(add_sample(&tally->tables, &tally->object_peak, entry, 0, stack,
                       &tally->facts.stacks_overflowed));
    struct sample *sample = is_new ? sample_of(&tally->tables, *entry) : NULL;
    if (sample)
        sample->run = credit_run(&tally->contexts, lane->run, bytes_of_sample(tally, sample));
    stack->weight = 0;
    return NULL;
}

static struct error *count_records(void *data, unsigned lane_number, const uint64_t *words,
                                   size_t count)
{
    struct tally *tally = data;
    if (lane_number == QUEUE_SINK_LANE)
        return count_queue_records(tally->blocks, words, count);
    struct lane_state *lane = &tally->lanes[lane_number % RING_ALLOCATION_LANES];
    uint64_t kind = words[0] & RING_KIND_MASK, payload = words[0] >> RING_PAYLOAD_SHIFT;
    if (kind <= RING_FREED)
        return kind == RING_FREED || lane_number == RING_FREE_LANE
                   ? count_frees(tally, words, count)
                   : count_allocations(tally, lane, words, count);
    switch (words[0] & 0xff) {
    case RING_DEFINE: {
        const struct ring_definition *definition = (const struct ring_definition *)(words + 1);
        return read_definition(tally, lane, definition, (const char *)(definition + 1), 0);
    }
    case RING_STACK:
        start_stack(lane, payload);
        return NULL;
    case RING_FRAME:
        return add_frame(tally, lane, payload);
    case RING_STACK_END:
        return end_stack(tally, lane, payload);
    case RING_CONTEXT:
        lane->run = payload <= RING_RUNS ? (uint32_t)payload : 0;
        if (lane->context != tally->contexts.runs[lane->run].charged_to)
            enter_context(lane, tally->contexts.runs[lane->run].charged_to);
        return NULL;
    case RING_WEIGHT:
        lane->weight = (uint32_t)payload;
        enter_context(lane, lane->context);
        return NULL;
    case RING_GC:
        tally->gcs = MAX(tally->gcs, (uint32_t)payload);
        end_transients(tally);
        if (tally->blocks)
            block_tally_note_gcs(tally->blocks, tally->gcs);
        return NULL;
    case RING_TRANSIENT:
        return count_transient(tally, lane->run, payload, words[1]);
    case RING_COUNTER:
        tally->facts.vm_allocated = MAX(tally->facts.vm_allocated, payload);
        return NULL;
    case RING_MOVE_COUNTER:
        tally->facts.vm_moves = MAX(tally->facts.vm_moves, payload);
        return NULL;
    case RING_UNDONE_MOVE:
        tally->facts.undone_moves++;
        count_undone_move(tally, payload);
        return NULL;
    case RING_MOVE:
        if (!is_slot_size(words[1] >> RING_ADDRESS_BITS))
            return ring_corrupt("invalid slot size");
        return count_move(tally, payload, words[1] & RING_ADDRESS_MASK,
                          (uint32_t)(words[1] >> RING_ADDRESS_BITS));
    default:
        return ring_corrupt("unknown record");
    }
}

static void note_time(struct tally *tally)
{
    tally->now = clock_now();
    if (tally->blocks)
        start_block_drain(tally->blocks);
}

struct error *tally_replay(struct tally *tally, const struct backlog *backlog)
{
    note_time(tally);
    return backlog_replay(backlog, (struct record_sink){count_records, tally});
}

void tally_set_pace(struct tally *tally, pid_t pid, uint32_t samples_per_second,
                    uint32_t stack_rate)
{
    tally->paced_stack_rate = stack_rate;
    tally->pace = (struct pace){.per_second = samples_per_second};
    tally->paced_pid = pid;
    tally->paced_at = clock_now();
    tally->paced_cpu = clock_process_cpu(pid);
}

void tally_count_followed(struct tally *tally)
{
    tally->counts_followed = true;
}

void tally_pace_strictly(struct tally *tally)
{
    tally->paces_details = true;
    tally->ring->gap_doublings = pace_start_wide(&tally->pace);
}

static double take_paced_seconds(struct tally *tally)
{
    double seconds = tally->now - tally->paced_at, cpu_before = tally->paced_cpu;
    tally->paced_at = tally->now;
    tally->paced_cpu = clock_process_cpu(tally->paced_pid);
    return MIN(MAX(tally->paced_cpu - cpu_before, seconds * LEAST_BUSY_SHARE), seconds);
}

static void keep_pace(struct tally *tally)
{
    struct pace_step step = {take_paced_seconds(tally), tally->paced_samples,
                             tally->object_peak.bytes_in_use, tally->paced_details};
    uint32_t doublings = pace_advance(&tally->pace, step);
    if (doublings != tally->ring->gap_doublings) /* a store would evict it from the process's CPU */
        __atomic_store_n(&tally->ring->gap_doublings, doublings, __ATOMIC_RELAXED);
    tally->paced_samples = tally->paced_details = 0;
}

struct error *tally_drain(struct tally *tally, struct ring_reader *reader, bool last,
                          uint64_t *bytes)
{
    note_time(tally);
    if (tally->now - tally->trimmed_at > TRIM_SECONDS) {
        live_trim(&tally->live);
        tally->trimmed_at = tally->now;
    }
    struct record_sink sink = {count_records, tally};
    uint64_t inquiry = ring_open_inquiry(reader);
    if (inquiry) {
        TRY(read_events(tally, reader, sink, false, bytes));
        origins_answer(tally, reader, inquiry);
    }
    bool is_first = !tally->facts.allocations;
    TRY(read_events(tally, reader, sink, last, bytes));
    if (is_first && tally->facts.allocations && tally->counts_followed)
        touch_pages(tally->ring->followed, RING_FOLLOWED_BYTES);
    if (tally->pace.per_second)
        keep_pace(tally);
    return NULL;
}

const struct tally_facts *tally_facts(const struct tally *tally)
{
    return &tally->facts;
}

uint64_t tally_gcs(const struct tally *tally)
{
    return tally->gcs;
}
