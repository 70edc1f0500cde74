/* The stubs that hook sites jump to. */
#include "detours.h"
#include "memattach/base/scope.h"

#define WRAPPER_FRAME 8
#define LANE_REGISTERS (REGISTER_BIT(R10) | REGISTER_BIT(R11))

/* The registers that the templates in agent/objects_templates.S change. */
#define FREE_REGISTERS LANE_REGISTERS
#define ALLOCATION_REGISTERS                                                                       \
    (REGISTER_BIT(RSI) | REGISTER_BIT(RDI) | REGISTER_BIT(R8) | REGISTER_BIT(R9) | LANE_REGISTERS)

extern const uint8_t wrapper_epilogue[], wrapper_epilogue_end[]; /* in cpu/snippets.S */

struct writer {
    struct x86_code code;
    struct journal *journal;
    const struct hook_targets *targets;
    uint64_t epilogue; /* code in Ruby that pops a wrapper's frame and returns */
};

/* What comes before a hook, out of line. */
struct prelude {
    uint64_t parallel; /* or 0 */
    uint64_t resume;
};

/* hold_lane needs r10 and r11, so what they hold waits in spare registers. */
static void emit_parallel_allocation(struct writer *writer, enum x86_register object,
                                     unsigned spare)
{
    struct x86_code *code = &writer->code;
    const struct objects_template *source = &writer->targets->hold_lane;
    enum x86_register homes[] = {[R10] = R10, [R11] = R11};
    spare &= ~REGISTER_BIT(object);
    unsigned others = spare & ~LANE_REGISTERS;
    for (enum x86_register name = R10; name <= R11; name++) {
        if (spare & REGISTER_BIT(name))
            continue;
        code->failed |= !others;
        homes[name] = others ? LOWEST_REGISTER(others) : name;
        others &= others - 1;
        x86_emit_copy(code, homes[name], name);
    }
    emit_template_part(code, source, source->start, source->done);
    x86_emit_copy(code, R11, REGISTER_BIT(object) & LANE_REGISTERS ? homes[object] : object);
    x86_emit_call(code, code->address + writer->targets->allocation.parallel);
    emit_template_part(code, source, source->rare, source->end);
    for (enum x86_register name = R10; name <= R11; name++)
        if (homes[name] != name)
            x86_emit_copy(code, name, homes[name]);
}

static struct prelude emit_prelude(struct writer *writer, const struct hook_route *route,
                                   enum x86_register object, unsigned spare, uint64_t resume)
{
    struct x86_code *code = &writer->code;
    uint64_t start = x86_here(code);
    if (!route->parallel)
        return (struct prelude){0, resume};
    if (route == &writer->targets->allocation)
        emit_parallel_allocation(writer, object, spare);
    else
        emit_agent_call(code, code->address + route->parallel, object);
    x86_emit_jump(code, resume);
    return (struct prelude){start, resume};
}

static void emit_for_registers(struct x86_code *code, unsigned registers, uint64_t slot, bool save)
{
    for (unsigned rest = registers; rest; rest &= rest - 1, slot += 8) {
        enum x86_register name = LOWEST_REGISTER(rest);
        if (save)
            x86_emit_store(code, slot, name);
        else
            x86_emit_load(code, name, slot);
    }
}

/* Ends with the tail of `detour`, or without one in a jump to where the prelude resumes. */
static void emit_hook(struct writer *writer, const struct hook_route *route, struct prelude prelude,
                      enum x86_register object, unsigned spare, const struct detour *detour)
{
    struct x86_code *code = &writer->code;
    const struct objects_template *source = &route->exclusive;
    bool is_free = route == &writer->targets->free;
    unsigned live = (is_free ? FREE_REGISTERS : ALLOCATION_REGISTERS) & ~spare;
    bool waits_in_r11 = !is_free && live & REGISTER_BIT(object);
    live &= waits_in_r11 ? ~REGISTER_BIT(object) : ~0U;
    if (prelude.parallel) {
        x86_emit_test_word_at(code, writer->targets->single_ractor);
        x86_emit_branch(code, IF_ZERO, prelude.parallel);
    }
    if (route->countdown) {
        x86_emit_count_down(code, route->countdown);
        x86_emit_branch(code, IF_NOT_SIGN, prelude.resume);
    }
    emit_for_registers(code, live, route->saved, true);
    x86_emit_copy(code, R11, object);
    emit_template_part(code, source, source->start, source->done);

    size_t gap = code->size;
    if (waits_in_r11)
        x86_emit_copy(code, object, R11);
    emit_for_registers(code, live, route->saved, false);
    if (detour)
        emit_tail(code, detour);
    else
        x86_emit_jump(code, prelude.resume);
    emit_template_end(code, source, gap);
}

/* A stub whose hook follows a branch, on both its edges. The taken edge is the usual one. */
static uint64_t emit_forked_stub(struct writer *writer, const struct hook_route *route,
                                 const struct hook *hook)
{
    struct x86_code *code = &writer->code;
    struct x86_instruction branch = hook->detour.moved[hook->detour.count - 1];
    struct prelude taken =
        emit_prelude(writer, route, hook->object, hook->detour.spare, branch.target);
    struct prelude not_taken =
        emit_prelude(writer, route, hook->object, hook->detour.spare, x86_end(&branch));
    branch.condition ^= 1;
    branch.target = x86_here(code);
    emit_hook(writer, route, not_taken, hook->object, hook->detour.spare, NULL);

    x86_emit_alignment(code, STUB_ALIGNMENT);
    uint64_t start = x86_here(code);
    emit_moved(code, &hook->detour, 0, hook->detour.count - 1U);
    x86_emit_moved(code, &branch);
    emit_hook(writer, route, taken, hook->object, hook->detour.spare, NULL);
    return start;
}

static uint64_t emit_stub(struct writer *writer, const struct hook *hook)
{
    struct x86_code *code = &writer->code;
    const struct detour *detour = &hook->detour;
    const struct hook_route *route = hook->kind == HOOK_ALLOCATION || hook->kind == HOOK_REFILL
                                         ? &writer->targets->allocation
                                         : &writer->targets->free;
    if (detour->on_both_edges)
        return emit_forked_stub(writer, route, hook);

    uint64_t resume = detour_end(detour);
    if (detour->keep_flags || detour->hook_at < detour->count) {
        resume = x86_here(code);
        emit_tail(code, detour);
    }
    struct prelude prelude = emit_prelude(writer, route, hook->object, detour->spare, resume);

    uint64_t start = emit_head(code, detour);
    emit_hook(writer, route, prelude, hook->object, detour->spare, detour);
    return start;
}

/* The frame is the one that protocol/journal.h describes. It is erased on the way out, so that a
 * detach finds only live ones. */
static struct error *emit_framed_call(struct writer *writer, uint64_t function)
{
    struct x86_code *code = &writer->code;
    x86_emit_push_word_at(code,
                          writer->journal->header.start + offsetof(struct journal_header, cookie));
    x86_emit_call(code, function);
    TRY(journal_add_wrapper(writer->journal, x86_here(code), writer->epilogue, 0));
    x86_emit_clear_stack_top(code);
    return NULL;
}

static struct error *emit_wrapper(struct writer *writer, uint64_t slow_path, uint64_t *start)
{
    struct x86_code *code = &writer->code;
    uint64_t resume = x86_here(code);
    x86_emit_stack_step(code, WRAPPER_FRAME);
    x86_emit_return(code);
    struct prelude prelude =
        emit_prelude(writer, &writer->targets->allocation, RAX, LANE_REGISTERS, resume);

    x86_emit_alignment(code, STUB_ALIGNMENT);
    *start = x86_here(code);
    TRY(emit_framed_call(writer, slow_path));
    emit_hook(writer, &writer->targets->allocation, prelude, RAX, LANE_REGISTERS, NULL);
    return NULL;
}

/* For a detour that replaces a call. Its frame returns to where that call would have. */
static struct error *emit_calling_stub(struct writer *writer, const struct hook *hook,
                                       uint64_t *start)
{
    struct x86_code *code = &writer->code;
    const struct detour *detour = &hook->detour;
    struct prelude prelude = emit_prelude(writer, &writer->targets->allocation, hook->object,
                                          detour->spare, detour_end(detour));
    uint64_t return_address = x86_end(&detour->moved[0]), constant = x86_here(code);
    x86_emit_bytes(code, &return_address, sizeof(return_address));

    x86_emit_alignment(code, STUB_ALIGNMENT);
    *start = x86_here(code);
    x86_emit_push_word_at(code, constant);
    TRY(emit_framed_call(writer, detour->moved[0].target));
    x86_emit_stack_step(code, WRAPPER_FRAME + sizeof(return_address));
    emit_moved(code, detour, 1, detour->count);
    emit_hook(writer, &writer->targets->allocation, prelude, hook->object, detour->spare, NULL);
    return NULL;
}

static struct error *wrap_slow_paths(struct writer *writer, const struct image *ruby,
                                     const struct hook_sites *sites)
{
    size_t size = (uintptr_t)wrapper_epilogue_end - (uintptr_t)wrapper_epilogue;
    writer->epilogue = image_find_bytes(ruby, wrapper_epilogue, size, true);
    if (!writer->epilogue)
        return error_new("its code has no `add rsp, 8; ret`, which a safe detach needs");
    VEC_EACH (slow_path, &sites->slow_paths) {
        uint64_t wrapper = 0;
        VEC_EACH (call, &sites->slow_calls) {
            if (call->target != *slow_path || !redirects_call(sites, call))
                continue;
            if (!wrapper)
                TRY(emit_wrapper(writer, *slow_path, &wrapper));
            TRY(add_displacement(writer->journal, call, wrapper));
        }
    }
    return NULL;
}

/* The wrapper calls a copy of the instructions that the jump to it has replaced. */
static struct error *emit_entry_wrapper(struct writer *writer, const struct detour *detour,
                                        uint64_t *start)
{
    uint64_t callee = x86_here(&writer->code);
    emit_moved(&writer->code, detour, 0, detour->count);
    x86_emit_jump(&writer->code, detour_end(detour));
    return emit_wrapper(writer, callee, start);
}

/* Only the bytes that change are patched: a jump's displacement may have a patch of its own. */
static struct error *force_guard(struct journal *journal, const struct guard *guard)
{
    const struct x86_instruction *branch = &guard->branch;
    struct x86_code patch = PATCH_AT(branch->address);
    x86_emit_decided(&patch, branch, guard->slow_if_taken);
    while (patch.size > 1 && patch.bytes[patch.size - 1] == branch->bytes[patch.size - 1])
        patch.size--;
    for (const uint8_t *old = branch->bytes; patch.size > 1 && *patch.bytes == *old; old++) {
        patch.bytes++;
        patch.address++;
        patch.size--;
    }
    return add_patch(journal, ENTRY_BRANCH, branch, &patch);
}

/* A call that is replaced keeps its return address, so its stub only runs the hook and jumps on. */
static struct error *write_function_hook(struct writer *writer, const struct hook *hook,
                                         uint64_t function)
{
    struct x86_code *code = &writer->code;
    const struct x86_instruction *replaced = hook->detour.moved;
    if (replaced->operation != OP_CALL)
        return add_jump(writer->journal, &hook->detour, emit_call_stub(code, hook, function));
    uint64_t stub = x86_here(code);
    x86_emit_call(code, function);
    x86_emit_jump(code, replaced->target);
    return add_displacement(writer->journal, replaced, stub);
}

static struct error *write_hook(struct writer *writer, const struct hook *hook)
{
    uint32_t function = writer->targets->functions[hook->kind];
    uint64_t stub = 0;
    if (function)
        return write_function_hook(writer, hook, writer->code.address + function);
    if (hook->kind == HOOK_SLOW_PATH)
        TRY(emit_entry_wrapper(writer, &hook->detour, &stub));
    else if (hook->detour.moved[0].operation == OP_CALL)
        TRY(emit_calling_stub(writer, hook, &stub));
    else
        stub = emit_stub(writer, hook);
    return add_jump(writer->journal, &hook->detour, stub);
}

struct error *stubs_write_hooks(struct stub_area area, const struct image *ruby,
                                const struct ruby_sites *sites, const struct hook_targets *targets)
{
    const struct hook_sites *found = sites->hooks;
    struct writer writer = {area_code(area), area.journal, targets, 0};
    /* A stub's speed varies with its place in a page, which the agent's size should not decide. */
    writer.code.size = ROUND_UP(writer.code.size, PAGE_BYTES);
    if (found->slow_paths.count)
        TRY(wrap_slow_paths(&writer, ruby, found));
    VEC_EACH (hook, &found->hooks)
        TRY(write_hook(&writer, hook));
    VEC_EACH (guard, &found->guards)
        if (guard->forced)
            TRY(force_guard(area.journal, guard));
    return area_keep(area, &writer.code);
}
