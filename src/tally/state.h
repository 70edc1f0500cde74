/* The inside of a tally, shared by the files of this folder. */
#pragma once

#include "blocks.h"
#include "contexts.h"
#include "live.h"
#include "memattach/tally/pace.h"
#include "memattach/tally/tally.h"
#include "owned.h"

/* What a writer's ids mean now; 0 where one is not defined. */
struct id_meanings {
    uint32_t sites[RING_ID_LIMIT];  /* a row that has no context */
    uint32_t rows[RING_ID_LIMIT];   /* the same site's in the current context, once it is used */
    uint32_t frames[RING_ID_LIMIT]; /* an id in `frame_keys` plus 1 */
};

/* The reader's side of a lane of the ring, or of malloc's queue. */
struct lane_state {
    struct id_meanings *ids; /* null before the first definition */
    struct VEC(uint16_t) ids_with_rows;
    uint32_t run, context, weight; /* of its allocations from now on */
    struct sampled_stack stack;    /* that is being read */
};

#define QUEUE_LANE RING_ALLOCATION_LANES /* in `lanes` */
#define QUEUE_SINK_LANE RING_LANES       /* for a record_sink */

/* Two counts for each row or stack: for this interval's objects, and for earlier ones. */
struct count_pairs VEC(uint64_t);

struct tally {
    struct tables tables;
    struct peak object_peak; /* of slots and owned bytes, scaled up by any sample rate */
    struct peak block_peak;
    uint32_t gcs;
    struct live_table live;
    struct block_tally *blocks; /* null unless malloc is followed */
    struct owned owned;
    struct lane_state lanes[QUEUE_LANE + 1];

    /* As of the last tally_measure_buffers(). */
    struct count_pairs row_buffers, stack_buffers, row_survivors, stack_survivors;
    uint32_t filled_gcs; /* the VM's count at the last tally_fill() */

    struct tally_facts facts;
    struct ruby_layout layout;
    uint32_t sample_rate;
    struct ring_header *ring;
    bool counts_followed; /* in the ring */
    struct contexts contexts;
    size_t checked_regions; /* by tally_free_empty_slots() */
    double now, trimmed_at;

    struct pace pace;
    uint32_t paced_stack_rate, last_stack_row;
    pid_t paced_pid;
    bool paces_details;
    double paced_at, paced_cpu;
    uint64_t paced_samples, paced_details; /* since that time */
};

static inline bool is_slot_size(uint64_t size)
{
    return size >= SMALLEST_SLOT && size < SMALLEST_PAGE_BYTES && size % 8 == 0;
}

/* The objects that each of a row's own stands for. */
static inline uint32_t weight_of_row(const struct tally *tally, uint32_t row)
{
    uint32_t weight = tally->sample_rate > 1 ? row_key_of(&tally->tables, row)->weight : 0;
    return weight ? weight : tally->sample_rate;
}

static inline uint64_t bytes_of_sample(const struct tally *tally, const struct sample *sample)
{
    return (uint64_t)sample->weight * weight_of_row(tally, sample->row) *
           tally->tables.rows.items[sample->row].slot_size;
}

typedef void entry_visitor(void *data, struct live_entry *entry, uint32_t slot_size);

ALWAYS_INLINE void visit_blocks(const struct block_table *table, entry_visitor *visit, void *data)
{
    for (size_t i = 0; i < table->capacity; i++)
        if (table->buckets[i].address)
            visit(data, &table->buckets[i].entry, 0);
}

/* Calls `visit` for each live object and block. A block's slot size is 0. */
ALWAYS_INLINE void visit_live(const struct tally *tally, entry_visitor *visit, void *data)
{
    VEC_EACH (each, &tally->live.regions) {
        struct region *region = *each;
        for (uint32_t i = 0; region && region->live && i < region->capacity; i++)
            if (region->entries[i].owner)
                visit(data, &region->entries[i], region->slot_size);
    }
    if (tally->blocks)
        visit_blocks(&tally->blocks->live, visit, data);
    visit_blocks(&tally->owned.samples, visit, data);
    VEC_EACH (transient, &tally->owned.transients)
        visit(data, &transient->entry, 0);
}

/* events.c */
MUST_CHECK struct error *read_events(struct tally *tally, struct ring_reader *reader,
                                     struct record_sink sink, bool last, uint64_t *bytes);

/* objects.c */
MUST_CHECK struct error *count_allocations(struct tally *tally, struct lane_state *lane,
                                           const uint64_t *words, size_t count);
MUST_CHECK struct error *count_frees(struct tally *tally, const uint64_t *words, size_t count);
MUST_CHECK struct error *count_move(struct tally *tally, uint64_t from, uint64_t to,
                                    uint32_t slot_size);
void count_undone_move(struct tally *tally, uint64_t address);
struct live_entry *find_live(struct tally *tally, uint64_t address);
void note_object_peak(struct tally *tally);

/* definitions.c */
MUST_CHECK struct error *find_frame(struct tables *tables, const struct ring_definition *definition,
                                    const char *texts, uint32_t *frame);
/* `caller` is 0, except for a site of blocks. */
MUST_CHECK struct error *read_definition(struct tally *tally, struct lane_state *lane,
                                         const struct ring_definition *definition,
                                         const char *texts, uint64_t caller);
/* The row of a site's id in the lane's context. */
MUST_CHECK struct error *resolve_site(struct tally *tally, struct lane_state *lane, uint16_t id,
                                      uint32_t *row);
void enter_context(struct lane_state *lane, uint32_t context);
/* The row for `key`. Once there are very many, a new one gets OTHER_CONTEXT for its context. */
MUST_CHECK struct error *find_row_in_context(struct tables *tables, struct row_key key,
                                             uint32_t *row);
void start_stack(struct lane_state *lane, uint64_t weight);
MUST_CHECK struct error *add_frame(struct tally *tally, struct lane_state *lane, uint64_t id);

/* As resolve_site(), and quick for a site that the context has used. */
static inline struct error *row_of_site(struct tally *tally, struct lane_state *lane, uint64_t id,
                                        uint32_t *row)
{
    *row = lane->ids ? lane->ids->rows[id % RING_ID_LIMIT] : 0;
    return *row ? NULL : resolve_site(tally, lane, id % RING_ID_LIMIT, row);
}

#define NO_SITE UINT32_MAX

/* stacks.c: divides each site's counts among its stacks. `sites` maps rows to the profile's sites,
 * or to NO_SITE. */
MUST_CHECK struct error *fill_stacks(const struct tally *tally, const uint32_t *sites,
                                     const struct profile_counts *weights, enum tally_detail detail,
                                     struct profile *profile);
