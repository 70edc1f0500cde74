#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "origins_state.h"
#include "state.h"

#include <string.h>

#define TRIM_SECONDS 5
#define WEIGHT_LIMIT (1 << 24)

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
    uint32_t unused;
    TRY(intern(&(*tally)->row_keys, &(struct row_key){0}, sizeof(struct row_key), &unused));
    return VEC_PUSH(&(*tally)->rows, (struct account){0});
}

void tally_destroy(struct tally *tally)
{
    if (!tally)
        return;
    for (size_t i = 0; i < RING_ALLOCATION_LANES; i++) {
        free(tally->lanes[i].rows);
        vec_deinit(&tally->lanes[i].stack);
    }
    live_deinit(&tally->live);
    vec_deinit(&tally->rows);
    vec_deinit(&tally->stacks);
    vec_deinit(&tally->samples);
    vec_deinit(&tally->row_buffers);
    vec_deinit(&tally->row_survivors);
    vec_deinit(&tally->stack_buffers);
    intern_deinit(&tally->texts);
    intern_deinit(&tally->row_keys);
    intern_deinit(&tally->frame_keys);
    intern_deinit(&tally->frame_lists);
    intern_deinit(&tally->stack_keys);
    free(tally);
}

static struct error *count_other(void *context, unsigned lane_number, enum ring_record record,
                                 uint64_t payload, uint64_t next)
{
    struct tally *tally = context;
    struct lane_state *lane = &tally->lanes[lane_number % RING_ALLOCATION_LANES];
    switch (record) {
    case RING_FRAME:
        return learn_frame(lane, payload);
    case RING_STACK:
        lane->stack.count = 0;
        lane->weight = (uint32_t)MIN(payload, WEIGHT_LIMIT);
        return NULL;
    case RING_STACK_END:
        return learn_stack(tally, lane, payload & ~UINT64_C(1), payload & 1);
    case RING_GC:
        tally->gcs = MAX(tally->gcs, (uint32_t)payload);
        return NULL;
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
        if (is_slot_size(next >> RING_ADDRESS_BITS))
            return count_move(tally, payload, next & RING_ADDRESS_MASK,
                              (uint32_t)(next >> RING_ADDRESS_BITS));
        break;
    default:
        break;
    }
    return error_new("the ring is damaged (a record), so something in the process has "
                     "overwritten it");
}

static const struct ring_sink sink = {count_allocations, count_frees, learn_definition,
                                      count_other};

struct error *tally_replay(struct tally *tally, const struct backlog *backlog)
{
    tally->now = clock_now();
    return ring_replay(backlog, &sink, tally);
}

struct error *tally_drain(struct tally *tally, struct ring_reader *reader, bool last,
                          uint64_t *bytes)
{
    tally->now = clock_now();
    if (tally->now - tally->trimmed_at > TRIM_SECONDS) {
        live_trim(&tally->live);
        tally->trimmed_at = tally->now;
    }
    uint64_t inquiry = ring_open_inquiry(reader);
    if (inquiry) {
        TRY(ring_drain(reader, &sink, tally, false, bytes));
        origins_answer(tally, reader, inquiry);
    }
    return ring_drain(reader, &sink, tally, last, bytes);
}

const struct tally_facts *tally_facts(const struct tally *tally)
{
    return &tally->facts;
}

uint64_t tally_gcs(const struct tally *tally)
{
    return tally->gcs;
}

bool tally_find_object(struct tally *tally, uint64_t address, const char **file, uint32_t *line)
{
    const struct live_entry *entry = find_live(tally, address);
    if (!entry)
        return false;
    const struct row_key *key = intern_key(&tally->row_keys, row_of(tally, entry));
    *file = intern_key(&tally->texts, key->file);
    *line = key->line;
    return true;
}
