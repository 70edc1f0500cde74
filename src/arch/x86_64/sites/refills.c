/* Where the allocator takes over a page's free slots (ractor_cache_set_page in gc.c, and what it
 * was before). It comes there once for each page, off its fast path:
 *
 *     mov slots, [page + freelist]
 *     mov word [page + free_slots], 0     in either order
 *     mov qword [page + freelist], 0
 */
#include "finders.h"
#include "memattach/base/scope.h"

#define RUN_REACH 24
#define LARGEST_COUNT_OFFSET 0x10
#define CALL_DEPTH 3
#define FUNCTION_BYTES 0x2000
#define FUNCTION_LIMIT 256

static bool is_field_of(const struct x86_operand *operand, enum x86_register page, unsigned size)
{
    return x86_is_field(operand) && operand->base == page && operand->size == size;
}

static bool stores(const struct x86_instruction *instruction)
{
    return instruction->operation == OP_MOVE || instruction->operation == OP_AND;
}

/* The first of the two stores if `clear` is part of a refill, or else null. Sets `free_slots`. */
static const struct x86_instruction *
match_refill(const struct flow *flow, const struct x86_instruction *clear, uint8_t *free_slots)
{
    const struct x86_instruction *first = clear, *last = clear, *count = NULL;
    enum x86_register page = clear->to.base;
    bool loads = false;
    while (first > flow->code.items && clear - first < RUN_REACH && x86_is_plain(first - 1) &&
           !(first[-1].written & REGISTER_BIT(page)))
        first--;
    while (last + 1 < flow->code.items + flow->code.count && last - clear < RUN_REACH &&
           x86_is_plain(last + 1) && !(last[1].written & REGISTER_BIT(page)))
        last++;
    for (const struct x86_instruction *each = first; each <= last; each++) {
        loads |= each < clear && each->operation == OP_MOVE && is_field_of(&each->from, page, 8) &&
                 each->from.value == clear->to.value;
        if (stores(each) && is_field_of(&each->to, page, 2) &&
            each->to.value < LARGEST_COUNT_OFFSET)
            count = each;
    }
    if (!loads || !count)
        return NULL;
    *free_slots = (uint8_t)count->to.value;
    return MIN(count, clear);
}

struct refill_search {
    const struct image *image;
    struct hook_sites *sites;
    struct addresses functions;
    struct VEC(struct hook) hooks;
    uint8_t free_slots;
    bool has_failed;
};

static void refill_search_deinit(struct refill_search *search)
{
    vec_deinit(&search->functions);
    vec_deinit(&search->hooks);
}

static struct error *add_function(struct refill_search *search, uint64_t address)
{
    struct range function;
    bool fits = search->functions.count < FUNCTION_LIMIT &&
                image_function(search->image, address, &function) &&
                function.end - function.start <= FUNCTION_BYTES;
    return fits ? addresses_add(&search->functions, function.start) : NULL;
}

static bool is_hooked(const struct refill_search *search, const struct detour *detour)
{
    VEC_EACH (hook, &search->hooks)
        if (hook->detour.moved[0].address == detour->moved[0].address)
            return true;
    return false;
}

static struct error *examine(struct refill_search *search, uint64_t start, bool adds_callees)
{
    AUTO(flow_deinit) struct flow flow = {0};
    struct range function;
    if (image_function(search->image, start, &function))
        TRY(flow_init(&flow, search->image, function));
    VEC_EACH (each, &flow.code) {
        uint32_t node = (uint32_t)(each - flow.code.items);
        if (adds_callees && each->target && (each->operation == OP_CALL || flow.nodes[node].leaves))
            TRY(add_function(search, each->target));
        /* A push has the same load and store, but of a slot and with no count. */
        bool clears = stores(each) && is_field_of(&each->to, each->to.base, 8) &&
                      each->to.value == search->sites->page_freelist &&
                      each->from.kind == OPERAND_CONSTANT && !each->from.value;
        const struct x86_instruction *first =
            clears ? match_refill(&flow, each, &search->free_slots) : NULL;
        struct hook hook = {.kind = HOOK_REFILL, .object = each->to.base};
        if (first &&
            !(flow.whole && detour_at(&flow, (uint32_t)(first - flow.code.items), &hook.detour)))
            search->has_failed = true;
        else if (first && !is_hooked(search, &hook.detour))
            TRY(VEC_PUSH(&search->hooks, hook));
    }
    return NULL;
}

struct error *find_refills(struct hook_sites *sites, const struct image *image)
{
    AUTO(refill_search_deinit) struct refill_search search = {.image = image, .sites = sites};
    VEC_EACH (slow_path, &sites->slow_paths)
        TRY(add_function(&search, *slow_path));
    VEC_EACH (call, &sites->slow_calls)
        TRY(add_function(&search, call->address));
    /* The GC is further down than the refill, and is not searched once that is found. */
    size_t next = 0;
    for (int depth = 0; depth <= CALL_DEPTH && (depth < 2 || !search.hooks.count); depth++)
        for (size_t end = search.functions.count; next < end; next++)
            TRY(examine(&search, search.functions.items[next], depth < CALL_DEPTH));
    if (search.has_failed || !search.hooks.count)
        return NULL;

    sites->page_free_slots = search.free_slots;
    sites->hooks.count = sites->slow_paths.count = sites->slow_calls.count = sites->guards.count =
        0;
    VEC_EACH (hook, &search.hooks)
        TRY(VEC_PUSH(&sites->hooks, *hook));
    return NULL;
}
