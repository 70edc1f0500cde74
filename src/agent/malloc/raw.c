/* Blocks from a thread that has no GVL, is inside the GC or is not Ruby's. Objects may be moving,
 * so this asks Ruby for no names. */
#include "agent.h"

#define SITE_FRAMES 3 /* the first may be Ruby's built-in code */

static uint64_t next_ruby_frame(const struct malloc_call *call, uint64_t frame)
{
    while (frame < call->end && !runs_ruby_code(frame))
        frame += config.at.frame_size;
    return frame;
}

uint64_t pc_of_site(const struct malloc_call *call)
{
    uint64_t frame = next_ruby_frame(call, call->innermost);
    return frame < call->end ? WORD(frame + FRAME_PC) : 0;
}

bool is_first_at_site(const struct malloc_call *call, uint64_t salt)
{
    uint64_t hash = (pc_of_site(call) + (call->caller + salt) * HASH_FACTOR) * HASH_FACTOR;
    return !count_seen(&state.seen_sites, hash);
}

/* As stack_weight(), for a site that is known only by its innermost Ruby frame. */
static uint32_t weight_of(const struct malloc_call *call, uint64_t frame)
{
    if (frame >= call->end || !config.stack_rate)
        return 0;
    if (call->is_sample)
        return call->sample_stack_weight;
    if (is_first_at_site(call, 0) || call->size >= ALWAYS_STACKED_BYTES || config.stack_rate == 1)
        return 1;
    return random_stack_weight(MALLOC_LANE);
}

void put_raw_block(const struct malloc_call *call, uint64_t address)
{
    uint64_t first = next_ruby_frame(call, call->innermost), frame = first, count = 0;
    uint32_t weight = weight_of(call, first);
    for (; frame < call->end && count < (weight ? QUEUE_RAW_FRAMES : SITE_FRAMES); count++)
        frame = next_ruby_frame(call, frame + config.at.frame_size);

    uint64_t *space = reserve_record(call->queue, queue_raw_words(count));
    if (!space) {
        count_dropped_call(call->queue);
        return;
    }
    struct queue_raw *raw = (struct queue_raw *)(space + 2);
    space[1] = call->size | count << QUEUE_SIZE_BITS;
    raw->caller = call->caller;
    raw->weight = weight;
    raw->cut = frame < call->end;
    frame = first;
    for (uint64_t i = 0; i < count; i++) {
        raw->frames[i].pc = WORD(frame + FRAME_PC) | innermost_flag(call, frame);
        raw->frames[i].iseq = WORD(frame + FRAME_ISEQ);
        frame = next_ruby_frame(call, frame + config.at.frame_size);
    }
    commit(space, QUEUE_RAW_BLOCK, address);
}
