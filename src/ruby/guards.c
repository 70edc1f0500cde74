/* The test of the GC's flags that stands before each inlined fast path (newobj_of in gc.c). */
#include "finders.h"
#include "memattach/base/scope.h"

/* Bits of rb_objspace_t's flags: during_gc, and those that may be tested along with it. */
#define DURING_GC 0x20U
#define GUARD_BITS 0x3e0U
#define BRANCH_DISTANCE 8
#define HOLDER_LIMIT 1024
#define PARALLEL_SCRATCH 2 /* registers, with which a Ractor finds a stack to run its hook on */

struct search {
    struct ruby_sites *sites;
    const struct image *image;
    struct site_options options;
    struct addresses holders, guarded_calls;
};

static void holder_deinit(struct holder *holder)
{
    flow_deinit(&holder->flow);
    free(holder->is_slow_call);
}

static struct error *holder_init(struct holder *holder, const struct search *search,
                                 struct range function)
{
    TRY(flow_init(&holder->flow, search->image, function));
    holder->flow.calls_out = true; /* the slow path can run the GC, and so any code */
    holder->scratch = search->options.ractors ? PARALLEL_SCRATCH : 0;
    size_t count = holder->flow.code.count;
    if (!holder->flow.whole || !count)
        return error_new("the allocator at %#lx has instructions that cannot be decoded",
                         function.start - search->image->bias);
    holder->is_slow_call = calloc(3, count);
    if (!holder->is_slow_call)
        return error_no_memory();
    holder->is_guard = holder->is_slow_call + count;
    holder->ends_allocation = holder->is_guard + count;
    for (size_t i = 0; i < count; i++) {
        uint64_t target = holder->flow.code.items[i].target;
        holder->is_slow_call[i] = addresses_have(&search->sites->slow_paths, target);
        holder->ends_allocation[i] = holder->is_slow_call[i];
        holder->flow.nodes[i].calls_out |= holder->is_slow_call[i];
    }
    return NULL;
}

static bool tests_gc_flags(const struct x86_instruction *test)
{
    uint64_t mask = test->from.value & (test->to.size == 1 ? 0xff : UINT32_MAX);
    return (test->operation == OP_TEST || test->operation == OP_AND) &&
           test->from.kind == OPERAND_CONSTANT && (mask & DURING_GC) && mask != DURING_GC &&
           !(mask & ~GUARD_BITS);
}

/* The je or jne that acts on the test at `node`, or FLOW_NONE. */
static uint32_t branch_after(const struct flow *flow, uint32_t node)
{
    for (int steps = 0; steps < BRANCH_DISTANCE; steps++) {
        node = flow->nodes[node].next;
        if (node == FLOW_NONE || flow->nodes[node].joined)
            break;
        const struct x86_instruction *instruction = &flow->code.items[node];
        if (instruction->operation == OP_BRANCH)
            return (instruction->condition | 1) == IF_NOT_ZERO ? node : FLOW_NONE;
        if (instruction->flags != FLAGS_UNREAD || instruction->operation == OP_ADD)
            break;
    }
    return FLOW_NONE;
}

/* A branch that is itself the jump to the slow path has no node on that edge. */
static uint32_t edge_of(const struct holder *holder, uint32_t branch, bool taken)
{
    const struct flow_node *node = &holder->flow.nodes[branch];
    return !taken ? node->next : holder->is_slow_call[branch] ? branch : node->taken;
}

/* Whether every path from `start` calls the slow path. If so, those calls are noted in `calls`. */
static struct error *always_goes_slow(const struct holder *holder, uint32_t start,
                                      struct addresses *calls, bool *always)
{
    const struct flow *flow = &holder->flow;
    AUTO_FREE bool *reached = calloc(1, flow->code.count);
    if (!reached)
        return error_no_memory();
    TRY(flow_reach(flow, start, holder->is_slow_call, reached));
    bool some = false, escapes = false;
    for (size_t i = 0; i < flow->code.count; i++) {
        some |= reached[i] && holder->is_slow_call[i];
        escapes |= reached[i] && !holder->is_slow_call[i] && flow->nodes[i].leaves;
    }
    *always = some && !escapes;
    for (size_t i = 0; i < flow->code.count && *always && calls; i++)
        if (reached[i] && holder->is_slow_call[i])
            TRY(addresses_add(calls, flow->code.items[i].address));
    return NULL;
}

static struct error *mark_guards(struct search *search, struct holder *holder)
{
    const struct flow *flow = &holder->flow;
    for (uint32_t i = 0; i < flow->code.count; i++) {
        uint32_t branch = tests_gc_flags(&flow->code.items[i]) ? branch_after(flow, i) : FLOW_NONE;
        if (branch == FLOW_NONE)
            continue;
        bool slow_if_taken = flow->code.items[branch].condition == IF_NOT_ZERO;
        TRY(always_goes_slow(holder, edge_of(holder, branch, slow_if_taken), &search->guarded_calls,
                             &holder->is_guard[branch]));
        holder->ends_allocation[branch] |= holder->is_guard[branch];
    }
    return NULL;
}

static struct error *add_guard(struct search *search, const struct holder *holder, uint32_t branch)
{
    struct guard guard = {.branch = holder->flow.code.items[branch]};
    guard.slow_if_taken = guard.branch.condition == IF_NOT_ZERO;
    VEC_EACH (known, &search->sites->guards)
        if (known->branch.address == guard.branch.address)
            return NULL;

    uint32_t fast_edge = edge_of(holder, branch, !guard.slow_if_taken);
    bool hooked = false;
    if (!search->options.force_slow)
        TRY(hook_fast_path(search->sites, holder, fast_edge,
                           edge_of(holder, branch, guard.slow_if_taken), &hooked));
    guard.forced = !hooked;
    return VEC_PUSH(&search->sites->guards, guard);
}

static struct error *add_function_of(struct search *search, uint64_t address)
{
    struct range function;
    if (search->holders.count == HOLDER_LIMIT)
        return error_new("its allocator is inlined in more than %d functions", HOLDER_LIMIT);
    return image_function(search->image, address, &function)
               ? addresses_add(&search->holders, function.start)
               : NULL;
}

static struct error *examine_holder(struct search *search, uint64_t start)
{
    struct range function;
    AUTO(holder_deinit) struct holder holder = {0};
    image_function(search->image, start, &function);
    TRY(holder_init(&holder, search, function));
    TRY(mark_guards(search, &holder));
    for (uint32_t i = 0; i < holder.flow.code.count; i++)
        if (holder.is_guard[i])
            TRY(add_guard(search, &holder, i));

    /* If this is cold code, the guard is in the function that it jumps back into. */
    VEC_EACH (jump, &holder.flow.code) {
        struct range other;
        if (jump->operation != OP_CALL && !range_has(function, jump->target) &&
            image_function(search->image, jump->target, &other) && other.start != jump->target &&
            other.end - other.start > function.end - function.start)
            TRY(add_function_of(search, other.start));
    }
    return NULL;
}

/* Objects with write barriers reach their slow path only from a guard's failure or its fast path.
 * So if no slow path has a guard before all its calls, some fast path went unnoticed. */
static bool every_fast_path_is_known(const struct search *search)
{
    VEC_EACH (slow_path, &search->sites->slow_paths) {
        size_t calls = 0, guarded = 0;
        VEC_EACH (call, &search->sites->slow_calls) {
            calls += call->target == *slow_path;
            guarded +=
                call->target == *slow_path && addresses_have(&search->guarded_calls, call->address);
        }
        if (calls && calls == guarded)
            return true;
    }
    return false;
}

static void search_deinit(struct search *search)
{
    vec_deinit(&search->holders);
    vec_deinit(&search->guarded_calls);
}

struct error *find_guards(struct ruby_sites *sites, const struct image *image,
                          struct site_options options)
{
    AUTO(search_deinit) struct search search = {.sites = sites, image, options};
    VEC_EACH (call, &sites->slow_calls)
        TRY(add_function_of(&search, call->address));
    for (size_t i = 0; i < search.holders.count; i++)
        TRY(examine_holder(&search, search.holders.items[i]));
    if (!every_fast_path_is_known(&search))
        return error_new("its allocator has a fast path that memattach cannot find, so it would "
                         "miss objects");
    return NULL;
}
