/* Stacks, for a sample of each site's allocations.
 *
 * A site's first allocation gets one, and so do two more soon after, so that a rare site has its
 * stack however busy the others are. From then on, it shares the lane's random gaps with all sites.
 */
#include "sites.h"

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
        uint64_t imemo = WORD(environment + (uint64_t)ENVIRONMENT_METHOD);
        if (is_imemo(imemo, IMEMO_METHOD_ENTRY))
            return imemo;
        if (WORD(environment) & ENVIRONMENT_IS_LOCAL) {
            imemo = is_imemo(imemo, IMEMO_SVAR) ? WORD(imemo + SVAR_METHOD) : 0;
            return is_imemo(imemo, IMEMO_METHOD_ENTRY) ? imemo : 0;
        }
        environment = WORD(environment + (uint64_t)ENVIRONMENT_PREVIOUS) & ~UINT64_C(3);
    }
    return 0;
}

/* False if the frame is left out of stacks. */
INLINE bool key_of_frame(uint64_t frame, uint64_t innermost_flag, struct key *key, uint64_t *method)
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
        key->pc = WORD(frame + FRAME_PC) | innermost_flag;
        key->iseq = WORD(frame + FRAME_ISEQ);
    }
    return true;
}

/* False if there is no space. */
static bool put_frame(const struct event *event, uint64_t frame, uint64_t innermost_flag)
{
    struct key key;
    uint64_t method;
    if (!key_of_frame(frame, innermost_flag, &key, &method))
        return true;
    struct lane *lane = event->lane;
    const struct cache_entry *entry = find_unmarked(lane, lane->cache, key);
    if (entry && lane->cursor < lane->limit) { /* only a lane of the ring has a cursor */
        *lane->cursor++ = RING_FRAME | id_of(lane, entry) << RING_PAYLOAD_SHIFT;
        return true; /* the stack's end publishes it */
    }
    if (!entry)
        entry = find_frame(event, key, frame, method);
    return entry && (entry->marks & MARK_SKIP || event->put_frame(event, id_of(lane, entry)));
}

enum stack_result put_frames(const struct event *event, uint64_t end, uint64_t innermost_flag)
{
    uint64_t frame = event->innermost;
    for (int depth = 0; frame < end && depth < RING_DEPTH_LIMIT; depth++) {
        if (!put_frame(event, frame, depth ? 0 : innermost_flag))
            return STACK_LOST;
        frame += config.at.frame_size;
    }
    return frame < end ? STACK_CUT : STACK_WHOLE;
}

void plan_next_stack(struct lane *lane)
{
    bool thins = config.thins_stacks && lane != &state.lanes[STATE_MALLOC_LANE];
    lane->stack_weight =
        config.stack_rate * ring_thinning(state.ring, thins ? RING_MOST_STACK_THINNING : 1);
    uint32_t gap =
        config.stack_rate ? random_gap(lane, config.seed, lane->stack_weight) : INT32_MAX;
    lane->allocations_to_stack = (int32_t)(gap < INT32_MAX ? gap : INT32_MAX) - 1;
}

static uint32_t early_gap(uint32_t stacks)
{
    uint32_t gap = 1U << 2 * stacks;
    return gap < config.stack_rate ? gap : config.stack_rate;
}

/* Threads may race here, which only moves a sample. */
uint32_t random_stack_weight(struct lane *lane)
{
    if (lane->allocations_to_stack-- > 0)
        return 0;
    uint32_t weight = lane->stack_weight; /* 0 for the very first, which stands for no gap */
    plan_next_stack(lane);
    return weight;
}

uint32_t stack_weight(struct lane *lane, struct cache_entry *site)
{
    if (!(site->marks & MARK_NEW))
        return random_stack_weight(lane);
    if (site->allocations_to_stack--)
        return 0;
    uint32_t weight = early_gap(site->stacks++);
    site->allocations_to_stack =
        (uint8_t)(random_gap(lane, config.seed, early_gap(site->stacks)) - 1);
    if (site->stacks == FIRST_STACKS)
        set_marks(site, site->marks & ~(uint32_t)MARK_NEW);
    return weight;
}
