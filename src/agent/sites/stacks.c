/* Stacks, for a sample of each site's objects.
 *
 * A site's first object gets one, and so do two more soon after, so that a rare site has its stack
 * however busy the others are. From then on, it shares the lane's random gaps with all sites. */
#include "../objects/agent.h"

#define FRAME_TAG (~RING_ADDRESS_MASK)
#define NESTING_LIMIT 256
#define FIRST_STACKS 3

static bool is_imemo(uint64_t value, unsigned kind)
{
    return value && !(value & IMMEDIATE_MASK) && (WORD(value) & IMEMO_MASK) == kind;
}

/* The method that a frame belongs to, as rb_vm_frame_method_entry finds it; or 0. */
static uint64_t method_of(uint64_t environment)
{
    for (int depth = 0; depth < NESTING_LIMIT; depth++) {
        uint64_t holder = WORD(environment + (uint64_t)ENVIRONMENT_METHOD);
        if (is_imemo(holder, IMEMO_METHOD_ENTRY))
            return holder;
        if (WORD(environment) & ENVIRONMENT_IS_LOCAL) {
            holder = is_imemo(holder, IMEMO_SVAR) ? WORD(holder + SVAR_METHOD) : 0;
            return is_imemo(holder, IMEMO_METHOD_ENTRY) ? holder : 0;
        }
        environment = WORD(environment + (uint64_t)ENVIRONMENT_PREVIOUS) & ~UINT64_C(3);
    }
    return 0;
}

__attribute__((always_inline)) inline bool key_of_frame(uint64_t frame, bool innermost,
                                                        struct key *key, uint64_t *method)
{
    uint64_t environment = WORD(frame + FRAME_ENVIRONMENT);
    bool is_c = !runs_ruby_code(frame);
    if (is_c && (WORD(environment) & FRAME_KIND_MASK) != FRAME_KIND_CFUNC)
        return false;
    *method = method_of(environment);
    if (is_c && !*method)
        return false;

    *key = (struct key){.tag = FRAME_TAG | (*method ? WORD(*method + METHOD_OWNER) : 0)};
    if (is_c) {
        key->pc = WORD(WORD(*method + METHOD_DEFINITION) + DEFINITION_ORIGINAL_ID);
    } else {
        key->pc = WORD(frame + FRAME_PC) | (innermost ? PC_IS_INNERMOST : 0);
        key->iseq = WORD(frame + FRAME_ISEQ);
    }
    return true;
}

/* False if the ring is full. */
static bool put_frame(const struct visit *visit, uint64_t frame, bool innermost)
{
    struct key key;
    uint64_t method;
    if (!key_of_frame(frame, innermost, &key, &method))
        return true;
    struct lane *lane = visit->lane;
    const struct cache_entry *entry = config.sample_rate == 1 ? find_plain(lane, key) : NULL;
    if (entry && lane->cursor < lane->limit) {
        *lane->cursor++ = RING_FRAME | id_of(lane, entry) << RING_PAYLOAD_SHIFT;
        return true; /* the stack's end publishes it */
    }
    entry = find_frame(visit, key, frame, method);
    return entry && (entry->marks & MARK_PASS ||
                     put_record(lane, visit->ring, RING_FRAME, id_of(lane, entry)));
}

static void put_stack(const struct visit *visit, uint64_t object, uint32_t weight)
{
    uint64_t innermost = visit->context ? WORD(visit->context + CONTEXT_FRAME) : 0;
    if (!innermost || !put_record(visit->lane, visit->ring, RING_STACK, weight))
        return;
    /* The oldest frame is a dummy. */
    uint64_t frame = innermost, end = frames_end(visit->context) - config.at.frame_size;
    for (int depth = 0; frame < end && depth < RING_DEPTH_LIMIT; depth++) {
        if (!put_frame(visit, frame, frame == innermost))
            return;
        frame += config.at.frame_size;
    }
    put_record(visit->lane, visit->ring, RING_STACK_END, object + (frame < end));
}

void plan_next_stack(struct lane *lane)
{
    uint32_t gap = config.stack_rate ? random_gap(lane, config.seed, config.stack_rate) : INT32_MAX;
    lane->allocations_to_stack = (int32_t)(gap < INT32_MAX ? gap : INT32_MAX) - 1;
}

static uint32_t early_gap(uint32_t stacks)
{
    uint32_t gap = 1U << 2 * stacks;
    return gap < config.stack_rate ? gap : config.stack_rate;
}

/* How many objects this allocation's stack stands for; 0 if it gets none. */
static uint32_t weight_of_allocation(struct lane *lane, struct cache_entry *site)
{
    if (!(site->marks & MARK_NEW)) {
        if (lane->allocations_to_stack-- > 0)
            return 0;
        plan_next_stack(lane);
        return config.stack_rate;
    }
    if (site->allocations_to_stack--)
        return 0;
    uint32_t weight = early_gap(site->stacks++);
    site->allocations_to_stack =
        (uint8_t)(random_gap(lane, config.seed, early_gap(site->stacks)) - 1);
    if (site->stacks == FIRST_STACKS)
        set_marks(site, site->marks & ~(uint32_t)MARK_NEW);
    return weight;
}

void sample_stack(const struct visit *visit, struct cache_entry *site, uint64_t object)
{
    uint32_t weight = weight_of_allocation(visit->lane, site);
    if (weight)
        put_stack(visit, object, weight);
}
