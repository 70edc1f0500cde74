/* Which registers a hook may use without saving them. When in doubt, none. */
#include "liveness.h"
#include "memattach/base/scope.h"

#define FLAGS_HORIZON 48
#define ARGUMENTS (REGISTER_BIT(RSI) | REGISTER_BIT(RDI) | REGISTER_BIT(R8) | REGISTER_BIT(R9))
#define CANDIDATES (ARGUMENTS | REGISTER_BIT(R10) | REGISTER_BIT(R11))

/* What holds throughout a function. */
struct register_use {
    unsigned ever_read;
    unsigned kept_for_callers; /* which a compiler that knows the function may rely on */
};

static struct register_use use_of(const struct flow *flow)
{
    unsigned read = 0, changed = 0, pushed = 0;
    VEC_EACH (instruction, &flow->code) {
        read |= instruction->read;
        changed |= instruction->operation == OP_MOVE ? instruction->written : 0;
        pushed |= instruction->operation == OP_PUSH ? REGISTER_BIT(instruction->to.base) : 0;
    }
    return (struct register_use){read, flow->calls_out ? 0 : CANDIDATES & ~(changed & ~pushed)};
}

static unsigned needed_before(const struct flow *flow, uint32_t index, const uint16_t *needed,
                              unsigned arguments, struct register_use use)
{
    const struct x86_instruction *instruction = &flow->code.items[index];
    const struct flow_node *node = &flow->nodes[index];
    enum x86_operation operation = instruction->operation;
    unsigned after = (node->next == FLOW_NONE ? 0 : needed[node->next]) |
                     (node->taken == FLOW_NONE ? 0 : needed[node->taken]);
    if (operation == OP_RETURN)
        return use.kept_for_callers;
    if (node->leaves && !flow->calls_out)
        return CANDIDATES;
    /* An indirect jump may be a switch, which can go anywhere in the function. */
    if (node->leaves)
        after |= arguments | (instruction->target ? 0 : use.ever_read);
    /* A known callee may keep some registers, and an unknown one keeps none. */
    if (operation == OP_CALL)
        return (node->calls_out ? 0 : after) | instruction->read | arguments;
    bool replaces =
        operation == OP_MOVE || operation == OP_LEA || operation == OP_POP || operation == OP_XOR;
    return (after & ~(replaces ? instruction->written : 0)) | instruction->read;
}

/* For each node, the registers that on some path hold what an unknown callee left in them. A call
 * there cannot be taking those as arguments. */
static void find_ruined(const struct flow *flow, uint16_t *ruined)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = 0; i < flow->code.count; i++) {
            const struct flow_node *node = &flow->nodes[i];
            const struct x86_instruction *instruction = &flow->code.items[i];
            unsigned kept = instruction->operation == OP_CALL ? ~0U : ~instruction->written;
            uint16_t after = (uint16_t)(node->calls_out ? ARGUMENTS : ruined[i] & kept);
            const uint32_t successors[] = {node->next, node->taken};
            for (size_t j = 0; j < COUNT_OF(successors); j++) {
                if (successors[j] != FLOW_NONE && after & ~ruined[successors[j]]) {
                    ruined[successors[j]] |= after;
                    changed = true;
                }
            }
        }
    }
}

unsigned flow_spare_registers(const struct flow *flow, uint32_t node)
{
    AUTO_FREE uint16_t *needed = calloc(2 * flow->code.count + 1, sizeof(*needed));
    if (!needed || !flow->whole || node == FLOW_NONE)
        return 0;
    uint16_t *ruined = needed + flow->code.count;
    find_ruined(flow, ruined);
    struct register_use use = use_of(flow);
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = (uint32_t)flow->code.count; i--;) {
            uint16_t now =
                (uint16_t)(needed[i] | needed_before(flow, i, needed, ARGUMENTS & ~ruined[i], use));
            changed |= now != needed[i];
            needed[i] = now;
        }
    }
    return CANDIDATES & ~(unsigned)needed[node];
}

bool flow_needs_flags(const struct flow *flow, uint32_t node)
{
    for (int steps = 0; steps < FLAGS_HORIZON && node != FLOW_NONE; steps++) {
        const struct x86_instruction *instruction = &flow->code.items[node];
        if (instruction->flags != FLAGS_UNREAD)
            return instruction->flags == FLAGS_MAY_READ;
        node = instruction->operation == OP_JUMP ? flow->nodes[node].taken : flow->nodes[node].next;
    }
    return true;
}
