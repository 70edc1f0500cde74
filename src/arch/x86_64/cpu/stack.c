#include "memattach/arch/stack.h"

#include <stddef.h>
#include <string.h>
#include <sys/ucontext.h>

#define USER_CODE_SEGMENT 0x33
#define FLAGS_ALWAYS_SET 0x202
#define FLAGS_THAT_VARY UINT64_C(0x3ffdfd)

/* Words of a signal frame, counted from its saved rip. */
enum {
    FRAME_RSP = REG_RSP - REG_RIP,
    FRAME_FLAGS = REG_EFL - REG_RIP,
    FRAME_SEGMENTS = REG_CSGSFS - REG_RIP,
    FRAME_MASK =
        (offsetof(ucontext_t, uc_sigmask) - offsetof(ucontext_t, uc_mcontext)) / 8 - REG_RIP,
};

_Static_assert(FRAME_MASK == SIGNAL_FRAME_WORDS, "signal frame");

bool signal_frame_at(const uint64_t *word, struct signal_frame *frame)
{
    *frame = (struct signal_frame){*word, word[FRAME_RSP], word[FRAME_MASK]};
    return (uint16_t)word[FRAME_SEGMENTS] == USER_CODE_SEGMENT &&
           (word[FRAME_FLAGS] & ~FLAGS_THAT_VARY) == FLAGS_ALWAYS_SET;
}

bool stack_batch_may_matter(const uint64_t *words, uint64_t cookie, uint64_t busy_mark)
{
    typedef uint32_t halves __attribute__((vector_size(16)));
    halves matches = {0}, found;
#pragma GCC unroll 32
    for (size_t i = 0; i < STACK_BATCH_WORDS + FRAME_SEGMENTS; i += 2) {
        memcpy(&found, words + i, sizeof(found));
        matches |= (halves)((found == (uint32_t)cookie) | (found == (uint32_t)busy_mark) |
                            ((found & UINT16_MAX) == USER_CODE_SEGMENT));
    }
    return matches[0] | matches[2];
}
