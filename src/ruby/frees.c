/* The inlined push of a slot onto its page's freelist (heap_page_add_freeobj in gc.c):
 *
 *     mov next, [page + list]
 *     mov qword [slot], 0         in any order, but the load before the two stores below
 *     mov [slot + 8], next
 *     mov [page + list], slot
 */
#include "finders.h"
#include "memattach/base/scope.h"

#include <string.h>

#define RUN_REACH 16  /* instructions on either side of the cleared flags */
#define BYTE_REACH 80 /* the same, for picking candidates */
#define SMALLEST_LIST_OFFSET 0x10
#define LARGEST_LIST_OFFSET 0x60
#define PAGE_FREE_SLOTS 4 /* struct heap_page, where moves can be undone */
#define UNDO_DISTANCE 8
#define CANDIDATE_LIMIT 1024

enum {
    REX_W = 0x48,
    REX_R = 0x04,
    REX_B = 0x01,
    STORE_REGISTER = 0x89,
    STORE_CONSTANT = 0xc7,
    MODE_MASK = 0xc0,
    MODE_SHORT_OFFSET = 0x40,
    NEEDS_INDEX_BYTE = 4,
};

struct push {
    struct hook hook;
    uint64_t list_offset;
};

struct pushes VEC(struct push);

/* Whether the bytes look like the two register stores, for the register numbered `slot`. */
static bool has_stores_nearby(const uint8_t *bytes, unsigned slot)
{
    bool links = false, publishes = false;
    for (const uint8_t *at = bytes - BYTE_REACH; at < bytes + BYTE_REACH; at++) {
        if (at[1] != STORE_REGISTER || (at[0] & 0xf8) != REX_W ||
            (at[2] & MODE_MASK) != MODE_SHORT_OFFSET)
            continue;
        unsigned base = (at[2] & 7U) | (at[0] & REX_B ? 8 : 0);
        unsigned source = (at[2] >> 3 & 7U) | (at[0] & REX_R ? 8 : 0);
        unsigned offset = at[(at[2] & 7) == NEEDS_INDEX_BYTE ? 4 : 3];
        links |= base == slot && offset == 8;
        publishes |= source == slot && base != RSP && offset >= SMALLEST_LIST_OFFSET &&
                     offset <= LARGEST_LIST_OFFSET;
    }
    return links && publishes;
}

static struct error *find_candidates(const struct image *image, struct range code,
                                     struct addresses *functions)
{
    static const uint8_t zeros[5];
    const size_t margin = BYTE_REACH + 8, size = code.end - code.start;
    const uint8_t *start = size > 2 * margin ? image_bytes(image, code.start, size) : NULL;
    if (!start)
        return NULL;
    const uint8_t *end = start + size - margin;
    for (const uint8_t *at = start + margin; (at = memchr(at, STORE_CONSTANT, (size_t)(end - at)));
         at++) {
        unsigned slot = (at[1] & 7U) | (at[-1] & REX_B ? 8 : 0);
        bool indexed = (at[1] & 7) == NEEDS_INDEX_BYTE;
        struct range function;
        if ((at[-1] & ~REX_B) != REX_W || at[1] & ~(MODE_SHORT_OFFSET | 7) || slot == RSP ||
            memcmp(at + 2 + indexed, zeros, at[1] & MODE_SHORT_OFFSET ? 5 : 4) != 0 ||
            !has_stores_nearby(at, slot) ||
            !image_function(image, code.start + (uint64_t)(at - start), &function))
            continue;
        if (functions->count == CANDIDATE_LIMIT)
            return error_new("its code has more freelists than any Ruby's");
        TRY(addresses_add(functions, function.start));
    }
    return NULL;
}

static bool is_plain(const struct x86_instruction *instruction)
{
    return instruction->movable && !instruction->target;
}

static bool moves_word(const struct x86_instruction *move, const struct x86_operand *field)
{
    return move->operation == OP_MOVE && x86_is_field(field) && field->size == 8;
}

static bool clears_flags(const struct x86_instruction *store)
{
    return moves_word(store, &store->to) && !store->to.value &&
           store->from.kind == OPERAND_CONSTANT && !store->from.value;
}

struct run {
    const struct x86_instruction *first, *last;
};

/* The instructions around `clear` that have no jump among them and keep the slot's register. */
static struct run run_around(const struct instructions *code, const struct x86_instruction *clear)
{
    unsigned slot = REGISTER_BIT(clear->to.base);
    struct run run = {clear, clear};
    while (run.first > code->items && clear - run.first < RUN_REACH && is_plain(run.first - 1))
        run.first--;
    while (run.last + 1 < code->items + code->count && run.last - clear < RUN_REACH &&
           is_plain(run.last + 1) && !(run.last[1].written & slot))
        run.last++;
    return run;
}

/* The offset of the page's freelist if the run is a push, or else 0. */
static uint64_t match_push(struct run run, enum x86_register slot)
{
    for (const struct x86_instruction *load = run.first; load <= run.last; load++) {
        const struct x86_operand *list = &load->from;
        if (!moves_word(load, list) || list->base == slot || list->value < SMALLEST_LIST_OFFSET ||
            list->value > LARGEST_LIST_OFFSET)
            continue;
        bool links = false, publishes = false;
        for (const struct x86_instruction *store = load + 1; store <= run.last; store++) {
            if (!moves_word(store, &store->to))
                continue;
            links |= store->to.base == slot && store->to.value == 8 &&
                     x86_is_register(&store->from, load->to.base);
            publishes |= store->to.base == list->base && store->to.value == list->value &&
                         x86_is_register(&store->from, slot);
        }
        if (links && publishes)
            return list->value;
    }
    return 0;
}

static bool goes_straight_on(const struct x86_instruction *instruction)
{
    return is_plain(instruction) || instruction->operation == OP_CALL;
}

/* A new page's slots are pushed in the same way, by a loop that decides nothing. */
static bool is_in_tight_loop(const struct instructions *code, const struct x86_instruction *clear)
{
    const struct x86_instruction *first = clear, *end = clear;
    while (first > code->items && goes_straight_on(first - 1))
        first--;
    while (end + 1 < code->items + code->count && goes_straight_on(end))
        end++;
    return end->operation == OP_BRANCH && end->target >= first->address &&
           end->target <= clear->address;
}

static bool undoes_move(const struct instructions *code, const struct x86_instruction *clear)
{
    for (const struct x86_instruction *at = clear;
         at > code->items && clear - at < UNDO_DISTANCE;) {
        at--;
        if (at->operation == OP_ADD && x86_is_field(&at->to) && at->to.size == 2 &&
            at->to.value == PAGE_FREE_SLOTS)
            return true;
    }
    return false;
}

static struct error *examine_function(const struct image *image, struct range function,
                                      struct pushes *pushes)
{
    AUTO(vec_deinit) struct instructions code = {0};
    AUTO(flow_deinit) struct flow flow = {0};
    bool whole;
    TRY(code_decode(image, function, &code, &whole));
    VEC_EACH (clear, &code) {
        if (!clears_flags(clear) || is_in_tight_loop(&code, clear))
            continue;
        struct push push = {{.kind = undoes_move(&code, clear) ? HOOK_UNDONE_MOVE : HOOK_FREE,
                             .object = clear->to.base},
                            match_push(run_around(&code, clear), clear->to.base)};
        if (!push.list_offset)
            continue;
        if (!flow.nodes)
            TRY(flow_init(&flow, image, function));
        uint32_t node = (uint32_t)(clear - code.items);
        if (!detour_before(&flow, node, &push.hook.detour) &&
            !detour_across(&flow, node, &push.hook.detour))
            return error_new("its freelist code at %#lx has no room for a jump",
                             clear->address - image->bias);
        TRY(VEC_PUSH(pushes, push));
    }
    return NULL;
}

struct error *find_frees(struct ruby_sites *sites, const struct image *image)
{
    AUTO(vec_deinit) struct addresses functions = {0};
    AUTO(vec_deinit) struct pushes pushes = {0};
    VEC_EACH (segment, &image->segments)
        if (segment->executable)
            TRY(find_candidates(image, segment->range, &functions));
    VEC_EACH (start, &functions) {
        struct range function;
        if (image_function(image, *start, &function))
            TRY(examine_function(image, function, &pushes));
    }

    /* Some other list may be pushed alike, but not from as many places. */
    size_t votes[LARGEST_LIST_OFFSET + 1] = {0};
    uint64_t winner = 0;
    VEC_EACH (push, &pushes)
        if (++votes[push->list_offset] > votes[winner])
            winner = push->list_offset;
    if (votes[winner] < 2)
        return error_new("the code that frees its objects was not found");
    VEC_EACH (push, &pushes)
        if (push->list_offset == winner)
            TRY(VEC_PUSH(&sites->hooks, push->hook));
    return NULL;
}
