/* The inside of a tally, shared by the files of this folder. */
#pragma once

#include "live.h"
#include "memattach/tally/tally.h"

/* In a live entry. */
#define OWNER_IS_SAMPLE                                                                            \
    0x80000000U /* the rest is an index in `samples`, and otherwise in `rows`                      \
                 */
#define ALLOCATED_EARLIER                                                                          \
    0x80000000U /* than this interval; the rest is the number of GCs by then */

/* Recursive code has no end of distinct stacks, so each interval has a budget for its new ones. */
#define STACK_BYTES_LIMIT (UINT64_C(64) << 20)
#define SHORT_STACK 8 /* the inner frames that a stack keeps when it is cut to save memory */

/* What is kept up to date on every event: for a site in objects, and for a stack in the objects
 * that its samples stand for. */
struct account {
    uint64_t allocated, freed_by_age[PROFILE_AGES];
    uint64_t earlier; /* live, and born in an earlier interval */
    /* Those that were live at the peak. It is saved only when that first changes after a new one.
     */
    uint64_t at_peak;
    uint32_t peak_serial, slot_size;
};

/* A site's objects of one type and slot size. Row 0 is not used. */
struct row_key {
    uint32_t file, class_name; /* ids in `texts` */
    uint32_t line;
    uint16_t type, slot_size;
};

struct frame_key {
    uint32_t file, owner, label; /* ids in `texts` */
    uint32_t line, flags;
};

struct stack_key {
    uint32_t row, frames; /* the second is an id in `frame_lists` */
    uint32_t cut;
};

struct stack {
    struct account account;
    uint64_t samples, weight_ever;
};

/* A live object that has a stack. */
struct sample {
    uint32_t row, stack;
    uint32_t weight; /* in an unused one, the next unused one plus 1 */
};

struct lane_state {
    uint32_t *rows, *frames; /* by id; a frame's index plus 1 */
    struct VEC(uint32_t) stack;
    uint32_t weight; /* of the stack that is being read, or 0 */
};

struct byte_counts VEC(uint64_t);
struct accounts VEC(struct account);
struct stacks VEC(struct stack);
struct samples VEC(struct sample);

struct tally {
    struct live_table live;
    struct accounts rows;
    struct stacks stacks;
    struct samples samples;
    uint32_t unused_sample; /* its index plus 1 */
    uint32_t gcs, peak_serial;
    uint64_t resident_bytes, peak_bytes;

    /* The keys of rows and stacks have the same ids as those. */
    struct intern_table texts, row_keys, frame_keys, frame_lists, stack_keys;
    struct lane_state lanes[RING_ALLOCATION_LANES];
    size_t inherited_stacks, inherited_list_bytes; /* from earlier intervals */

    /* Two for each row or stack: the buffers of this interval's objects, and of earlier ones. */
    struct byte_counts row_buffers, stack_buffers;
    struct byte_counts row_survivors; /* objects, counted with the buffers, for TALLY_SITES */
    uint32_t filled_gcs;              /* the VM's count at the last tally_fill() */

    struct tally_facts facts;
    struct ruby_layout layout;
    uint32_t sample_rate;
    struct ring_header *ring;
    tally_renamer *rename;
    void *rename_context;
    double now, trimmed_at;
};

static inline uint32_t row_of(const struct tally *tally, const struct live_entry *entry)
{
    return entry->owner & OWNER_IS_SAMPLE
               ? tally->samples.items[entry->owner & ~OWNER_IS_SAMPLE].row
               : entry->owner;
}

static inline const struct sample *sample_of(const struct tally *tally,
                                             const struct live_entry *entry)
{
    return entry->owner & OWNER_IS_SAMPLE ? &tally->samples.items[entry->owner & ~OWNER_IS_SAMPLE]
                                          : NULL;
}

/* How much of its budget this interval has used, if a stack takes `overhead` beside its frames. */
static inline uint64_t new_stack_bytes(const struct tally *tally, size_t overhead)
{
    return tally->frame_lists.bytes - tally->inherited_list_bytes +
           (tally->stacks.count - tally->inherited_stacks) * overhead;
}

/* The number of GCs since `allocation`, as an index in the counts by age. */
static inline unsigned age_at(uint32_t gcs, uint32_t allocation)
{
    int32_t age = (int32_t)((gcs - allocation) << 1) >> 1;
    return age <= 0 ? 0 : age < PROFILE_AGES ? (unsigned)age : PROFILE_AGES - 1;
}

/* The live objects, from this interval or an earlier one. */
static inline uint64_t resident_in(const struct account *account)
{
    uint64_t resident = account->earlier + account->allocated;
    for (size_t age = 0; age < PROFILE_AGES; age++)
        resident -= account->freed_by_age[age];
    return resident;
}

/* Must come before any count changes. */
static inline void keep_peak(uint32_t peak_serial, struct account *account)
{
    if (__builtin_expect(account->peak_serial != peak_serial, 0)) {
        account->peak_serial = peak_serial;
        account->at_peak = resident_in(account);
    }
}

/* objects.c */
MUST_CHECK struct error *count_allocations(void *context, unsigned lane, const uint64_t *words,
                                           size_t count);
MUST_CHECK struct error *count_frees(void *context, const uint64_t *words, size_t count);
MUST_CHECK struct error *count_move(struct tally *tally, uint64_t from, uint64_t to,
                                    uint32_t slot_size);
void count_undone_move(struct tally *tally, uint64_t address);
struct live_entry *find_live(struct tally *tally, uint64_t address);
void note_peak(struct tally *tally);

/* definitions.c */
MUST_CHECK struct error *learn_definition(void *context, unsigned lane,
                                          const struct ring_definition *definition,
                                          const char *texts);
MUST_CHECK struct error *learn_frame(struct lane_state *lane, uint64_t id);
MUST_CHECK struct error *learn_stack(struct tally *tally, struct lane_state *lane, uint64_t address,
                                     bool cut);

#define NO_SITE UINT32_MAX

/* sites.c: adds the counts to the site, which `known` has if the profile has it already. */
MUST_CHECK struct error *add_to_profile(struct profile *profile, struct intern_table *known,
                                        struct profile_site site,
                                        const struct profile_counts *counts, uint32_t *index);

/* stacks.c: shares each site's counts out among its stacks. `sites` maps rows to sites. */
MUST_CHECK struct error *fill_stacks(const struct tally *tally, const uint32_t *sites,
                                     const struct profile_counts *weights, struct profile *profile);

static inline bool is_slot_size(uint64_t size)
{
    return size >= SMALLEST_SLOT && size < PAGE_BYTES && size % 8 == 0;
}
