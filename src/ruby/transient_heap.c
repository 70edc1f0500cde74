/* The transient heap's variable (transient_heap.c) has no symbol. It ends with the address of the
 * arena and its count of blocks, and each block's header links it to another. */
#include "memattach/base/scope.h"
#include "memattach/ruby/outside.h"

#define BLOCK_BYTES ((uint64_t)TRANSIENT_BLOCK_BYTES)
#define NEXT_BLOCK 8
#define BLOCKS_TO_CHECK 8
#define VARIABLES_LIMIT (16 << 20)

static bool is_arena(const struct memory *memory, struct range arena)
{
    unsigned links = 0;
    for (uint64_t i = 0, next; i < BLOCKS_TO_CHECK; i++) {
        if (!memory_word(memory, arena.start + i * BLOCK_BYTES + NEXT_BLOCK, &next) ||
            (next && (!range_has(arena, next) || next % BLOCK_BYTES)))
            return false;
        links += next != 0;
    }
    return links > BLOCKS_TO_CHECK / 2;
}

struct transient_heap ruby_find_transient_heap(const struct ruby *ruby)
{
    const struct memory *memory = ruby->image.memory;
    struct range variables = image_variables(&ruby->image);
    size_t count = ruby->layout.has_transient_heap
                       ? MIN(variables.end - variables.start, VARIABLES_LIMIT) / 8
                       : 0;
    AUTO_FREE uint64_t *words = calloc(count + 1, 8);
    count = words ? memory->read(memory, variables.start, words, count * 8) / 8 : 0;
    for (size_t i = 0; i + 1 < count; i++) {
        struct range arena = {words[i], words[i] + TRANSIENT_BLOCKS * BLOCK_BYTES};
        if (arena.start && arena.start % BLOCK_BYTES == 0 &&
            (uint32_t)words[i + 1] == TRANSIENT_BLOCKS && is_arena(memory, arena))
            return (struct transient_heap){variables.start + i * 8 - TRANSIENT_ARENA, arena};
    }
    return (struct transient_heap){0};
}
