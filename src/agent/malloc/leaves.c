/* From 2.6 to 3.2, a leaf instruction advances pc after its body, and any other does so before. A
 * block may therefore come from the instruction at pc or from the one before, on another line. */
#include "agent.h"

#define NO_INSTRUCTION (-1)

static int traits_at(uint64_t pc)
{
    const struct ruby_instructions *known = &malloc_config.instructions;
    for (uint64_t opcode = 0; opcode < 2 * (uint64_t)known->count; opcode++)
        if (WORD(known->handlers + opcode * 8) == WORD(pc))
            return known->traits[opcode % known->count];
    return NO_INSTRUCTION;
}

/* Steps back over operands, none of which is the address of a handler. */
static int traits_before(uint64_t pc, uint64_t code)
{
    for (; pc > code; pc -= 8) {
        int traits = traits_at(pc - 8);
        if (traits != NO_INSTRUCTION)
            return traits;
    }
    return 0;
}

static bool runs_under_yjit(uint64_t frame)
{
    return config.at.frame_size > FRAME_JIT_RETURN && WORD(frame + FRAME_JIT_RETURN);
}

bool objects_may_be_moving(void)
{
    uint64_t flags = config.at.counters[0] - GC_FLAGS_BEFORE_COUNTER;
    return ((int (*)(void))(uintptr_t)malloc_config.threads.during_gc)() ||
           (config.layout.compacts_outside_gc && AT(uint8_t, flags) & GC_FLAG_COMPACTING);
}

static bool is_compacting(void)
{
    return AT(uint8_t, config.at.counters[0] - GC_FLAGS_BEFORE_COUNTER) & GC_FLAG_COMPACTING &&
           objects_may_be_moving();
}

static bool runs_leaf_at_pc(const struct malloc_call *call, uint64_t frame)
{
    if (!malloc_config.instructions.count || frame != call->innermost || !call->has_gvl ||
        is_compacting() || !runs_ruby_code(frame) || !has_iseq(frame))
        return false;
    /* A JIT may not have written pc yet, which then belongs to some other code. */
    uint64_t pc = WORD(frame + FRAME_PC), body = WORD(WORD(frame + FRAME_ISEQ) + ISEQ_BODY);
    uint64_t code = WORD(body + BODY_CODE);
    int next = (pc - code) / 8 < AT(uint32_t, body + BODY_WORDS) ? traits_at(pc) : NO_INSTRUCTION;
    if (next == NO_INSTRUCTION || !(next & INSTRUCTION_IS_LEAF))
        return false;

    int previous = traits_before(pc, code);
    if (!(previous & INSTRUCTION_ALLOCATES))
        return true;
    if (previous & INSTRUCTION_IS_LEAF)
        return !runs_under_yjit(frame); /* YJIT always advances pc first */
    /* An instruction's operands stay on the stack while it runs. So an empty stack means that the
     * previous one has finished. Otherwise a concatenation at pc is the better guess. */
    return WORD(frame + FRAME_STACK_POINTER) == WORD(frame + FRAME_STACK_BASE) ||
           next & INSTRUCTION_COPIES;
}

uint64_t innermost_flag(const struct malloc_call *call, uint64_t frame)
{
    return runs_leaf_at_pc(call, frame) ? PC_IS_INNERMOST : 0;
}
