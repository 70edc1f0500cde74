/* Which registers a hook may use without saving them. When in doubt, none. */
#include "memattach/base/scope.h"
#include "memattach/code/flow.h"

#define ARGUMENTS (REGISTER_BIT(RSI) | REGISTER_BIT(RDI) | REGISTER_BIT(R8) | REGISTER_BIT(R9))
#define CANDIDATES (ARGUMENTS | REGISTER_BIT(R10) | REGISTER_BIT(R11))

static unsigned needed_before(const struct flow *flow, uint32_t index, const uint16_t *needed,
                              unsigned ever_read)
{
    const struct x86_instruction *instruction = &flow->code.items[index];
    const struct flow_node *node = &flow->nodes[index];
    enum x86_operation operation = instruction->operation;
    unsigned after = (node->next == FLOW_NONE ? 0 : needed[node->next]) |
                     (node->taken == FLOW_NONE ? 0 : needed[node->taken]);
    if (node->leaves && !flow->calls_out)
        return CANDIDATES;
    if (operation == OP_RETURN)
        return 0;
    /* An indirect jump may be a switch, which can go anywhere in the function. */
    if (node->leaves)
        after |= ARGUMENTS | (instruction->target ? 0 : ever_read);
    /* A known callee may keep some registers, so a call frees none. */
    if (operation == OP_CALL)
        return after | instruction->read | ARGUMENTS;
    bool replaces =
        operation == OP_MOVE || operation == OP_LEA || operation == OP_POP || operation == OP_XOR;
    return (after & ~(replaces ? instruction->written : 0)) | instruction->read;
}

unsigned flow_spare_registers(const struct flow *flow, uint32_t node)
{
    AUTO_FREE uint16_t *needed = calloc(flow->code.count + 1, sizeof(*needed));
    if (!needed || !flow->whole || node == FLOW_NONE)
        return 0;
    unsigned ever_read = 0;
    VEC_EACH (instruction, &flow->code)
        ever_read |= instruction->read;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = (uint32_t)flow->code.count; i--;) {
            uint16_t now = (uint16_t)(needed[i] | needed_before(flow, i, needed, ever_read));
            changed |= now != needed[i];
            needed[i] = now;
        }
    }
    return CANDIDATES & ~(unsigned)needed[node];
}
