/* Everything that a free can need. */
#include "agent.h"

static void order_births_after(uint64_t object)
{
    *last_free_near(object) = FREE_LANE->position;
}

/* No birth announces a class or iseq that arrives by compaction, or so the caches could go on
 * giving it the name of what was there before. */
static void retire_names_at(uint64_t object)
{
    __atomic_fetch_add(version_of(object), 1, __ATOMIC_RELAXED);
}

static bool put_move(struct ring_header *ring, uint64_t from, uint64_t to)
{
    uint64_t flags = WORD(to), size = config.layout.slots_vary ? slot_size(to) : SMALLEST_SLOT;
    if ((flags & TYPE_MASK) == TYPE_CLASS || (flags & TYPE_MASK) == TYPE_MODULE ||
        (flags & IMEMO_MASK) == IMEMO_ISEQ)
        retire_names_at(to);
    if (config.sample_rate > 1 && !*ring_followed(ring, from) && !*ring_followed(ring, to))
        return true;

    uint64_t *words = reserve(FREE_LANE, ring, 2);
    if (!words)
        return false;
    if (config.sample_rate > 1)
        __atomic_fetch_add(ring_followed(ring, to), 1, __ATOMIC_RELAXED);
    words[0] = RING_MOVE | from << RING_PAYLOAD_SHIFT;
    words[1] = to | size << RING_ADDRESS_BITS;
    publish(FREE_LANE, FREE_LANE->position + 16);
    order_births_after(to);
    return true;
}

static bool put_free(struct ring_header *ring, uint64_t object)
{
    uint64_t *word = reserve(FREE_LANE, ring, 1);
    if (word) {
        *word = object;
        publish(FREE_LANE, FREE_LANE->position + 8);
    }
    return word;
}

/* The type alone could be chance in a new page's leftover bytes. */
static uint64_t destination_of(uint64_t object)
{
    uint64_t flags = WORD(object);
    bool marked = config.layout.moved_to == OBJECT_CLASS
                      ? config.layout.series == 27 && flags == TYPE_MOVED
                      : WORD(object + OBJECT_CLASS) == config.layout.undefined;
    return (flags & TYPE_MASK) == TYPE_MOVED && marked ? WORD(object + config.layout.moved_to) : 0;
}

void record_free(uint64_t object)
{
    struct ring_header *ring = gate.ring;
    if (!ring)
        return;
    /* Every lane's next birth then waits for this record, and so gets the right age. */
    if (note_gc(FREE_LANE, ring))
        for (size_t i = 0; i < GATE_REGIONS; i++)
            gate.regions[i].position = FREE_LANE->position;

    uint64_t destination = destination_of(object);
    if (!(destination ? put_move(ring, object, destination) : put_free(ring, object)))
        count_drop(FREE_LANE, ring);
    order_births_after(object);
}

void record_undone_move(uint64_t object)
{
    struct ring_header *ring = gate.ring;
    if (ring && !put_record(FREE_LANE, ring, RING_UNDONE_MOVE, object))
        count_drop(FREE_LANE, ring);
    order_births_after(object);
}
