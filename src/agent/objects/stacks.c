/* Stacks, for a sample of each site's objects.
 *
 * A site's first object gets one, and the gaps then widen fourfold up to the rate that was asked
 * for. So a rare site has its stack however busy the others are. */
#include "agent.h"

#define FRAME_TAG (~RING_ADDRESS_MASK)
#define NESTING_LIMIT 256
#define LEVEL_MASK ((1U << COUNTDOWN_SHIFT) - 1)
#define LONGEST_GAP (UINT32_MAX >> COUNTDOWN_SHIFT)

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

/* False if the ring is full. */
static bool put_frame(const struct visit *visit, uint64_t frame, bool innermost)
{
    uint64_t environment = WORD(frame + FRAME_ENVIRONMENT);
    bool is_c = !runs_ruby_code(frame);
    if (is_c && (WORD(environment) & FRAME_KIND_MASK) != FRAME_KIND_CFUNC)
        return true;
    uint64_t method = method_of(environment);
    if (is_c && !method)
        return true;

    struct key key = {.tag = FRAME_TAG | (method ? WORD(method + METHOD_OWNER) : 0)};
    if (is_c) {
        key.pc = WORD(WORD(method + METHOD_DEFINITION) + DEFINITION_ORIGINAL_ID);
    } else {
        key.pc = WORD(frame + FRAME_PC) | (innermost ? PC_IS_INNERMOST : 0);
        key.iseq = WORD(frame + FRAME_ISEQ);
    }
    const struct cache_entry *entry = find_frame(visit, key, frame, method);
    return entry && (entry->marks & MARK_PASS ||
                     put_record(visit->lane, visit->ring, RING_FRAME, id_of(visit->lane, entry)));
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

static uint32_t mean_gap(uint32_t level)
{
    uint64_t gap = UINT64_C(1) << 2 * level;
    return gap < config.stack_rate ? (uint32_t)gap : config.stack_rate;
}

void sample_stack(const struct visit *visit, struct cache_entry *site, uint64_t object)
{
    if (site->countdown > LEVEL_MASK || !config.stack_rate) {
        site->countdown -= 1 << COUNTDOWN_SHIFT;
        return;
    }
    uint32_t level = site->countdown, weight = mean_gap(level);
    level += weight < config.stack_rate;
    uint32_t skipped = random_gap(visit->lane, config.seed, mean_gap(level)) - 1;
    site->countdown = (skipped < LONGEST_GAP ? skipped : LONGEST_GAP) << COUNTDOWN_SHIFT | level;
    put_stack(visit, object, weight); /* last, as a frame may take the site's place in the cache */
}
