/* The inlined push of a slot onto its page's freelist (heap_page_add_freeobj in gc.c):
 *
 *     ldr next, [page, list]      perhaps in an earlier block
 *     stp xzr, next, [slot]       or two stores, in any order with the one below
 *     str slot, [page, list]
 */
#include "../../common/finders.h"
#include "../code/scan.h"
#include "memattach/base/scope.h"
#include "runs.h"

#define UNDO_DISTANCE 12
#define LOOP_LENGTH 48
#define CANDIDATE_LIMIT 1024

/* `str xzr, [x]` or `stp xzr, x, [x]`, with or without a step after it. */
static bool may_clear_flags(uint32_t word)
{
    return (word & 0xfffffc1f) == 0xf900001f || (word & 0xffff801f) == 0xa900001f ||
           (word & 0xffe00c1f) == 0xf800041f || (word & 0xffc0001f) == 0xa880001f;
}

static bool clears_flags(const struct a64_instruction *store)
{
    return register_at(store, OP_STORE, store->left, 0, 8) == ZR;
}

/* The offset at which it stores `slot` in some other structure, if that can be a list; or 0. */
static uint64_t published_at(const struct a64_instruction *store, enum a64_register slot)
{
    if (!a64_is_field(store, OP_STORE) || store->size != 8 || store->left == slot ||
        (store->to != slot && store->pair != slot))
        return 0;
    uint64_t offset = store->value + (store->to == slot ? 0 : 8);
    return is_list_offset(offset) ? offset : 0;
}

/* The register that it stores as the slot's link, or NO_REGISTER. */
static enum a64_register link_of(const struct a64_instruction *store, enum a64_register slot)
{
    enum a64_register next = register_at(store, OP_STORE, slot, 8, 8);
    return next < SP ? next : NO_REGISTER;
}

static bool has_link_near(struct words words, size_t clear, enum a64_register slot)
{
    for (size_t i = EXCESS(clear, RUN_REACH); i < MIN(clear + RUN_REACH, words.count); i++) {
        struct a64_instruction store = instruction_at(words, i);
        if (link_of(&store, slot) != NO_REGISTER)
            return true;
    }
    return false;
}

struct error *find_push_candidates(const struct image *image, struct range code,
                                   struct addresses *functions)
{
    struct words words = words_of(image, code);
    for (size_t i = 0; i < words.count; i++) {
        if (!may_clear_flags(word_at(words, i)))
            continue;
        struct a64_instruction clear = instruction_at(words, i);
        struct range function;
        if (!clears_flags(&clear) || !has_link_near(words, i, clear.left) ||
            !image_function(image, clear.address, &function))
            continue;
        if (functions->count == CANDIDATE_LIMIT)
            return error_new("too much of its code looks like a freelist push");
        TRY(addresses_add(functions, function.start));
    }
    return NULL;
}

/* Whether the register that the run's step number `user` stores was loaded from the page's list. */
static bool has_list(const struct flow *flow, const struct run *run, size_t user,
                     enum a64_register name, enum a64_register page, uint64_t offset)
{
    for (size_t i = user; i--;) {
        const struct a64_instruction *step = run->steps[i];
        if (step->written & REGISTER_BIT(name) && step->operation != OP_MOVE)
            return register_at(step, OP_LOAD, page, offset, 8) == name;
        if (step->written & REGISTER_BIT(name))
            name = step->left;
    }
    VEC_EACH (load, &flow->code)
        if (register_at(load, OP_LOAD, page, offset, 8) == name)
            return true;
    return false;
}

/* The offset of the page's freelist if `clear` is part of a push, or else 0. */
static uint64_t match_push(const struct flow *flow, uint32_t clear)
{
    enum a64_register slot = flow->code.items[clear].left;
    struct run run = run_around(flow, clear, slot);
    for (size_t link = 0; link < run.count; link++) {
        enum a64_register next = link_of(run.steps[link], slot);
        for (size_t i = 0; i < run.count && next != NO_REGISTER; i++) {
            uint64_t offset = published_at(run.steps[i], slot);
            if (offset && has_list(flow, &run, link, next, run.steps[i]->left, offset))
                return offset;
        }
    }
    return 0;
}

/* The first branch on the way from `node`; or `goal` if that comes first; or FLOW_NONE. */
static uint32_t next_decision(const struct flow *flow, uint32_t node, uint32_t goal)
{
    for (int steps = 0; node != FLOW_NONE && steps < LOOP_LENGTH; steps++) {
        enum a64_operation operation = flow->code.items[node].operation;
        if (node == goal || operation == OP_BRANCH)
            return node;
        node = operation == OP_JUMP ? flow->nodes[node].taken : flow->nodes[node].next;
    }
    return FLOW_NONE;
}

/* A new page's slots are pushed in the same way, by a loop that decides nothing but its end. */
static bool is_in_tight_loop(const struct flow *flow, uint32_t clear)
{
    uint32_t branch = next_decision(flow, clear, FLOW_NONE);
    return branch != FLOW_NONE && (next_decision(flow, flow->nodes[branch].next, clear) == clear ||
                                   next_decision(flow, flow->nodes[branch].taken, clear) == clear);
}

static bool counts_free_slot(const struct a64_instruction *store)
{
    return register_at(store, OP_STORE, store->left, PAGE_FREE_SLOTS, 2) < SP;
}

/* Ruby counts the slot as free just before it, though the compiler may have put that elsewhere. */
static bool undoes_move(const struct flow *flow, uint32_t clear)
{
    struct run run = run_around(flow, clear, flow->code.items[clear].left);
    for (size_t i = 0; i < run.count; i++)
        if (counts_free_slot(run.steps[i]))
            return true;
    for (uint32_t i = 0; i < flow->code.count; i++)
        if (counts_free_slot(&flow->code.items[i]) && flow_leads_to(flow, i, clear, UNDO_DISTANCE))
            return true;
    return false;
}

struct error *find_pushes(const struct image *image, struct range function, struct pushes *pushes)
{
    AUTO(flow_deinit) struct flow flow = {0};
    TRY(flow_init(&flow, image, function));
    VEC_EACH (clear, &flow.code) {
        uint32_t node = (uint32_t)(clear - flow.code.items);
        if (!clears_flags(clear) || !range_has(function, clear->address) ||
            is_in_tight_loop(&flow, node))
            continue;
        struct push push = {{.object = clear->left}, match_push(&flow, node)};
        if (!push.list_offset)
            continue;
        push.hook.kind = undoes_move(&flow, node) ? HOOK_UNDONE_MOVE : HOOK_FREE;
        if (place_hook(&flow, node, &push.hook))
            TRY(VEC_PUSH(pushes, push));
    }
    return NULL;
}
