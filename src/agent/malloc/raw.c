/* Blocks from a thread that has no GVL, is inside the GC or is not Ruby's. Objects may be moving,
 * so this asks Ruby for no names. */
#include "agent.h"

#define SITE_FRAMES 3 /* the first may be Ruby's built-in code */

static uint64_t next_ruby_frame(const struct request *request, uint64_t frame)
{
    while (frame < request->end && !runs_ruby_code(frame))
        frame += config.at.frame_size;
    return frame;
}

/* Threads may race here, which only moves a sample. */
static uint32_t weight_of(const struct request *request, uint64_t frame)
{
    if (frame >= request->end || !config.stack_rate)
        return 0;
    uint64_t hash = (WORD(frame + FRAME_PC) + request->caller * HASH_FACTOR) * HASH_FACTOR;
    if (is_first_sight(hash) || request->size >= ALWAYS_STACKED_BYTES || config.stack_rate == 1)
        return 1;
    if (native_state.raw_blocks_to_stack-- > 0)
        return 0;
    bool started = native_state.raw_count_started;
    native_state.raw_count_started = true;
    native_state.raw_blocks_to_stack = native_stack_gap();
    return started ? config.stack_rate : 0;
}

void put_raw_block(const struct request *request, uint64_t address)
{
    uint64_t first = next_ruby_frame(request, request->innermost), frame = first, count = 0;
    uint32_t weight = weight_of(request, first);
    for (; frame < request->end && count < (weight ? QUEUE_RAW_FRAMES : SITE_FRAMES); count++)
        frame = next_ruby_frame(request, frame + config.at.frame_size);

    uint64_t words = 2 + (sizeof(struct queue_raw) + count * sizeof(struct queue_frame)) / 8;
    uint64_t *room = take_room(request->queue, words);
    if (!room) {
        count_dropped_call(request->queue);
        return;
    }
    struct queue_raw *raw = (struct queue_raw *)(room + 2);
    room[1] = request->size | count << QUEUE_SIZE_BITS;
    raw->caller = request->caller;
    raw->weight = weight;
    raw->cut = frame < request->end;
    frame = first;
    for (uint64_t i = 0; i < count; i++) {
        raw->frames[i].pc = marked_pc(request, frame);
        raw->frames[i].iseq = WORD(frame + FRAME_ISEQ);
        frame = next_ruby_frame(request, frame + config.at.frame_size);
    }
    commit(room, QUEUE_RAW_BLOCK, address);
}
