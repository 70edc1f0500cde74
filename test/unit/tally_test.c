/* Random histories go through the ring and the tally, and must come out as a plain array has them.
 */
#include "ring_writer.h"
#include "unit.h"

#include "memattach/tally/origins.h"

#include <sys/mman.h>

#define HEAP UINT64_C(0x7f0000000018)
#define SLOTS 2000
#define SITES 12
#define IDS 5 /* fewer, so that ids change their meaning */
#define LANES 4

struct model {
    unsigned seed;
    struct ring_writer writer;
    struct ring_reader *reader;
    struct tally *tally;
    unsigned free_lane; /* the first lane, and so the only one, until a second Ractor starts */

    int meanings[LANES][IDS]; /* a site plus 1 */
    uint64_t synced[LANES];   /* the position of frees that each lane has awaited */
    uint64_t freed_at[SLOTS]; /* the position of the last free or move there */
    bool taken[SLOTS];        /* in the process */
    int owners[SLOTS];        /* by the records that were not dropped: a site plus 1 */
    uint64_t allocated[SITES], dropped;
};

static unsigned pick(struct model *model, unsigned count)
{
    return (unsigned)rand_r(&model->seed) % count;
}

static uint64_t address_of(unsigned slot)
{
    return HEAP + slot * UINT64_C(40);
}

static bool note(struct model *model, bool written)
{
    model->dropped += !written;
    return written;
}

static bool follow_frees(struct model *model, unsigned lane, unsigned slot)
{
    uint64_t position = model->writer.positions[RING_FREE_LANE];
    if (model->freed_at[slot] <= model->synced[lane])
        return true;
    if (!note(model, writer_word(&model->writer, lane, record_word(RING_SYNC, position))))
        return false;
    model->synced[lane] = position;
    return true;
}

static bool define(struct model *model, unsigned lane, int site)
{
    struct ring_definition definition = {(uint32_t)site, site % IDS, .type = TYPE_STRING,
                                         .slot_size = 40, .lengths = {4, 6}};
    if (model->meanings[lane][definition.id] == site + 1)
        return true;
    if (!note(model, writer_define(&model->writer, lane, definition, "a.rbString")))
        return false;
    model->meanings[lane][definition.id] = site + 1;
    return true;
}

static void allocate(struct model *model, unsigned slot, unsigned lane)
{
    int site = (int)pick(model, SITES);
    model->taken[slot] = true;
    if (follow_frees(model, lane, slot) && define(model, lane, site) &&
        note(model, writer_allocation(&model->writer, lane, address_of(slot), site % IDS))) {
        model->owners[slot] = site + 1;
        model->allocated[site]++;
    }
}

static void release(struct model *model, unsigned slot)
{
    model->taken[slot] = false;
    if (note(model, writer_word(&model->writer, model->free_lane, address_of(slot) | RING_FREED)))
        model->owners[slot] = 0;
    model->freed_at[slot] = model->writer.positions[RING_FREE_LANE];
}

/* What is at the destination, if anything, dies unannounced, as under Ruby 3.1's compactor. */
static void move(struct model *model, unsigned from, unsigned to)
{
    model->taken[from] = false;
    model->taken[to] = true;
    if (note(model,
             writer_move(&model->writer, model->free_lane, address_of(from), address_of(to), 40))) {
        model->owners[to] = model->owners[from];
        model->owners[from] = 0;
    }
    model->freed_at[from] = model->freed_at[to] = model->writer.positions[RING_FREE_LANE];
}

static void drain(struct model *model, bool last)
{
    uint64_t bytes;
    must(tally_drain(model->tally, model->reader, last, &bytes));
}

/* Only a free orders two allocations at one address, so when frees can be lost, a slot keeps its
 * lane.
 */
static void take_step(struct model *model, bool lossy)
{
    unsigned slot = pick(model, SLOTS), other = pick(model, SLOTS);
    unsigned lane = lossy ? slot % LANES : pick(model, LANES);
    if (!pick(model, 20000))
        model->free_lane = RING_FREE_LANE;
    if (!model->taken[slot])
        allocate(model, slot, model->free_lane ? lane : 0);
    else if (other != slot && !pick(model, 20))
        move(model, slot, other);
    else
        release(model, slot);
}

/* As while a profile is being taken. */
static void set_aside_and_replay(struct model *model, bool lossy)
{
    AUTO(vec_deinit) struct backlog backlog = {0};
    uint64_t allocations = tally_facts(model->tally)->allocations, bytes;
    for (int pieces = 0; pieces < 3; pieces++) {
        for (unsigned steps = pick(model, 4000); steps--;)
            take_step(model, lossy);
        must(tally_set_aside(model->tally, model->reader, &backlog, &bytes));
    }
    assert_int_equal(tally_facts(model->tally)->allocations, allocations);
    must(tally_replay(model->tally, &backlog));
}

static void compare(struct model *model)
{
    AUTO(profile_release) struct profile *profile = NULL;
    must(profile_create(&profile));
    must(tally_fill(model->tally, TALLY_WHOLE, 0, profile));
    uint64_t live[SITES + 1] = {0};
    struct origins *origins;
    must(origins_create(&origins, model->tally));
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        struct origin origin;
        bool is_live = origins_find(origins, address_of(slot), &origin);
        assert_int_equal(is_live ? origin.line + 1 : 0, model->owners[slot]);
        live[model->owners[slot]]++;
    }
    origins_destroy(origins);
    assert_int_equal(profile->sites.count, SITES);
    VEC_EACH (site, &profile->sites) {
        assert_int_equal(site->counts.allocated, model->allocated[site->line]);
        assert_int_equal(site->counts.live, live[site->line + 1]);
        assert_int_equal(site->counts.live_bytes, site->counts.live * 40);
        assert_int_equal(site->counts.freed, site->counts.allocated - site->counts.live);
    }
    assert_int_equal(ring_dropped(model->reader), model->dropped);
}

/* As for a snapshot, where the process runs on while its events up to the fork are counted. */
static void halt_and_compare(struct model *model, bool lossy)
{
    ring_halt(model->reader);
    struct model at_halt = *model;
    for (unsigned steps = 1 + pick(model, 20000); steps--;)
        take_step(model, lossy);
    drain(model, false);
    at_halt.dropped = model->dropped;
    compare(&at_halt);
    ring_resume(model->reader);
}

static struct model model_of(unsigned seed)
{
    struct ring_header *ring =
        mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct model model = {seed, {ring}};
    must(ring_reader_create(&model.reader, ring));
    ring_reader_open(model.reader, RING_BYTES);
    must(tally_create(&model.tally, &(struct ruby_layout){0}, 1, ring));
    return model;
}

static void model_deinit(struct model *model)
{
    tally_destroy(model->tally);
    ring_reader_destroy(model->reader);
    munmap(model->writer.ring, RING_BYTES);
}

static uint64_t run_history(unsigned seed, bool lossy)
{
    AUTO(model_deinit) struct model model = model_of(seed);
    struct ring_header *ring = model.writer.ring;
    if (lossy) {
        memset(ring->spare, 0, sizeof(ring->spare));
        ring->spare[0] = UINT64_C(0x7f) << RING_HEADER_BLOCKS;
    }
    for (int round = 0; round < 12; round++) {
        for (unsigned steps = round ? pick(&model, 8 << pick(&model, 14)) : 1000; steps--;)
            take_step(&model, lossy);
        if (round % 4 == 2)
            halt_and_compare(&model, lossy);
        if (round % 3 == 1)
            set_aside_and_replay(&model, lossy);
        else
            drain(&model, round == 11);
        compare(&model);
    }
    return model.dropped;
}

static void counts_are_exact_across_lanes_and_moves(void **state)
{
    for (unsigned seed = 1; seed <= 20; seed++)
        assert_int_equal(run_history(seed, false), 0);
}

static void a_small_ring_loses_only_what_it_says(void **state)
{
    uint64_t dropped = 0;
    for (unsigned seed = 1; seed <= 20; seed++)
        dropped += run_history(seed, true);
    assert_true(dropped);
}

/* As another memattach does while it has the process stopped. */
static void inquire(struct model *model)
{
    struct ring_inquiry *inquiry = &model->writer.ring->inquiry;
    memcpy(inquiry->positions, model->writer.positions, sizeof(inquiry->positions));
    inquiry->asked++;
}

static void an_inquiry_from_before_a_halt_is_answered_on_the_way_there(void **state)
{
    AUTO(model_deinit) struct model model = model_of(1);
    inquire(&model);
    allocate(&model, 0, 0);
    ring_halt(model.reader);
    allocate(&model, 1, 0);
    drain(&model, false);
    assert_int_equal(model.writer.ring->inquiry.answered, 1);
    assert_int_equal(tally_facts(model.tally)->allocations, 1);
}

static void an_inquiry_from_after_a_halt_waits_for_its_end(void **state)
{
    AUTO(model_deinit) struct model model = model_of(1);
    ring_halt(model.reader);
    allocate(&model, 0, 0);
    inquire(&model);
    drain(&model, false);
    assert_int_equal(model.writer.ring->inquiry.answered, 0);
    ring_resume(model.reader);
    drain(&model, false);
    assert_int_equal(model.writer.ring->inquiry.answered, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_exact_across_lanes_and_moves),
        cmocka_unit_test(a_small_ring_loses_only_what_it_says),
        cmocka_unit_test(an_inquiry_from_before_a_halt_is_answered_on_the_way_there),
        cmocka_unit_test(an_inquiry_from_after_a_halt_waits_for_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
