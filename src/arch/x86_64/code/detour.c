#include "detour.h"
#include "memattach/base/scope.h"

#include <string.h>

static bool follows_alone(const struct flow *flow, uint32_t node)
{
    return node && node < flow->code.count && !flow->nodes[node].joined &&
           !flow->nodes[node].is_case && flow->nodes[node - 1].next == node;
}

static bool jump_fits_page(const struct x86_instruction *instruction)
{
    return is_on_one_page(instruction->address, X86_JUMP_SIZE);
}

static bool can_hold_jump(const struct x86_instruction *instruction)
{
    return instruction->movable && instruction->size >= X86_JUMP_SIZE &&
           jump_fits_page(instruction);
}

static struct detour moving(const struct flow *flow, uint32_t first, uint32_t last)
{
    struct detour detour = {.count = (uint8_t)(last - first + 1)};
    memcpy(detour.moved, &flow->code.items[first], detour.count * sizeof(detour.moved[0]));
    return detour;
}

/* The nearest instruction, up to `last`, that can be replaced and that all paths to `last` pass. */
static uint32_t find_start(const struct flow *flow, uint32_t last)
{
    for (uint32_t node = last; last - node < DETOUR_LENGTH - 1; node--) {
        if (can_hold_jump(&flow->code.items[node]))
            return node;
        if (!flow->code.items[node].movable || !follows_alone(flow, node))
            break;
    }
    return FLOW_NONE;
}

/* `node` is the one that follows the hook. */
static struct detour hooking(const struct flow *flow, uint32_t first, uint32_t node, uint32_t last)
{
    struct detour detour = moving(flow, first, last);
    detour.hook_at = (uint8_t)(node - first);
    detour.keep_flags = flow_needs_flags(flow, node);
    detour.spare = flow_spare_registers(flow, node);
    return detour;
}

bool detour_before(const struct flow *flow, uint32_t node, struct detour *detour)
{
    uint32_t first = find_start(flow, node);
    if (first != FLOW_NONE)
        *detour = hooking(flow, first, node, node);
    return first != FLOW_NONE;
}

/* The last instruction that a jump at `first` would overwrite, if all of them can be moved. */
static uint32_t find_last_covered(const struct flow *flow, uint32_t first)
{
    const struct x86_instruction *code = flow->code.items;
    for (uint32_t node = first; code[node].movable && jump_fits_page(&code[first]); node++) {
        if (x86_end(&code[node]) - code[first].address >= X86_JUMP_SIZE)
            return node;
        if (!follows_alone(flow, node + 1))
            break;
    }
    return FLOW_NONE;
}

/* Moves instructions up to `node` at least, and has the hook precede `following`. */
static bool overwrite_several(const struct flow *flow, uint32_t node, uint32_t following,
                              struct detour *detour)
{
    for (uint32_t first = node; flow->whole && flow->code.items[first].movable; first--) {
        uint32_t covered = find_last_covered(flow, first), last = MAX(covered, node);
        if (covered != FLOW_NONE && last - first < DETOUR_LENGTH) {
            *detour = hooking(flow, first, following, last);
            return true;
        }
        if (!follows_alone(flow, first))
            break;
    }
    return false;
}

bool detour_across(const struct flow *flow, uint32_t node, struct detour *detour)
{
    return overwrite_several(flow, node, node, detour);
}

bool detour_at(const struct flow *flow, uint32_t node, struct detour *detour)
{
    return detour_before(flow, node, detour) || detour_across(flow, node, detour);
}

static bool detour_from_earlier(const struct flow *flow, uint32_t node, struct detour *detour)
{
    uint32_t first = find_start(flow, node), next = flow->nodes[node].next;
    if (first == FLOW_NONE || next == FLOW_NONE)
        return false;
    /* Taking the branch first is cheaper than keeping the flags for it. */
    const struct x86_instruction *following = &flow->code.items[next];
    bool split = following->operation == OP_BRANCH && following->movable &&
                 !flow_needs_flags(flow, flow->nodes[next].next) &&
                 !flow_needs_flags(flow, flow->nodes[next].taken);
    *detour = moving(flow, first, split ? next : node);
    detour->hook_at = detour->count;
    detour->on_both_edges = split;
    detour->keep_flags = !split && flow_needs_flags(flow, next);
    detour->spare = flow_spare_registers(flow, next);
    return true;
}

static bool touches_stack(const struct x86_instruction *instruction)
{
    return instruction->written & REGISTER_BIT(RSP) || instruction->operation == OP_PUSH ||
           instruction->operation == OP_POP || instruction->to.base == RSP;
}

/* A stub's frame would come between the callee and any arguments on the stack. */
static bool passes_only_registers(const struct flow *flow, uint32_t call, uint32_t last)
{
    uint32_t first = call;
    while (follows_alone(flow, first) && !flow->code.items[first - 1].target)
        first--;
    for (uint32_t node = first; node <= last; node++)
        if (node != call && touches_stack(&flow->code.items[node]))
            return false;
    return true;
}

static bool detour_from_call(const struct flow *flow, uint32_t node, struct detour *detour)
{
    uint32_t first = node, next = flow->nodes[node].next;
    while (flow->code.items[first].movable && follows_alone(flow, first))
        first--;
    const struct x86_instruction *call = &flow->code.items[first];
    if (call->operation != OP_CALL || !call->target || next == FLOW_NONE ||
        node - first >= DETOUR_LENGTH || !jump_fits_page(call) ||
        !passes_only_registers(flow, first, node) || flow_needs_flags(flow, next))
        return false;
    *detour = moving(flow, first, node);
    detour->hook_at = detour->count;
    detour->spare = flow_spare_registers(flow, next);
    return true;
}

bool detour_after(const struct flow *flow, uint32_t node, enum x86_register kept,
                  struct detour *detour)
{
    if (detour_from_earlier(flow, node, detour))
        return true;
    for (uint32_t later = node + 1; follows_alone(flow, later); later++) {
        const struct x86_instruction *instruction = &flow->code.items[later];
        if (can_hold_jump(instruction)) {
            *detour = moving(flow, later, later);
            detour->keep_flags = flow_needs_flags(flow, later);
            detour->spare = flow_spare_registers(flow, later);
            return true;
        }
        if (!instruction->movable || instruction->target ||
            instruction->written & REGISTER_BIT(kept))
            break;
    }
    if (!flow->code.items[node].movable)
        return follows_alone(flow, node + 1) && detour_across(flow, node + 1, detour);
    return detour_from_call(flow, node, detour) ||
           (flow->nodes[node].next == node + 1 && overwrite_several(flow, node, node + 1, detour));
}

bool detour_avoid_stack(struct detour *detour, enum x86_register kept, int scratch)
{
    unsigned spare = detour->spare & ~REGISTER_BIT(kept);
    if (__builtin_popcount(spare) < scratch + detour->keep_flags)
        return false;
    detour->flags_register = detour->keep_flags ? spare & -spare : 0;
    detour->spare &= ~detour->flags_register;
    return true;
}
