#include "stubs.h"
#include "detours.h"
#include "memattach/protocol/objects.h"

#define WRAPPER_FRAME 8
#define LANE_REGISTERS (REGISTER_BIT(R10) | REGISTER_BIT(R11))

/* How one kind of event reaches the agent. */
struct route {
    struct objects_template exclusive;
    unsigned registers; /* those that the template changes */
    uint64_t saved;     /* where they are kept meanwhile */
    uint64_t parallel;  /* the function for when several Ractors run, or 0 to use the template */
    uint64_t countdown; /* of events to skip, or 0 */
};

struct writer {
    struct x86_code code;
    struct journal *journal;
    struct route allocation, free;
    const struct objects_entries *entries;
    uint64_t single_ractor;
    uint64_t way_out; /* of a wrapper, in Ruby's own code */
};

/* What comes before a hook, out of line. */
struct prelude {
    uint64_t parallel; /* or 0 */
    uint64_t resume;
};

/* Its references to the template stay as they are, and the others are adjusted. */
static void emit_template_part(struct x86_code *code, const struct objects_template *source,
                               uint32_t from, uint32_t to)
{
    struct range whole = {code->address + source->start, code->address + source->end};
    struct x86_instruction instruction = {0};
    for (uint32_t at = from; at < to && !code->failed; at += instruction.size) {
        size_t start = code->size;
        code->failed = !x86_decode(code->bytes + at, to - at, code->address + at, &instruction);
        if (range_has(whole, instruction.target) || range_has(whole, instruction.rip_target))
            x86_emit_bytes(code, instruction.bytes, instruction.size);
        else
            x86_emit_moved(code, &instruction);
        code->failed |= code->size - start != instruction.size;
    }
}

/* hold_lane needs r10 and r11, so what they hold waits in spare registers. */
static void emit_parallel_allocation(struct writer *writer, enum x86_register object,
                                     unsigned spare)
{
    struct x86_code *code = &writer->code;
    const struct objects_template *source = &writer->entries->hold_lane;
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
    x86_emit_call(code, writer->allocation.parallel);
    emit_template_part(code, source, source->rare, source->end);
    for (enum x86_register name = R10; name <= R11; name++)
        if (homes[name] != name)
            x86_emit_copy(code, name, homes[name]);
}

static struct prelude emit_prelude(struct writer *writer, const struct route *route,
                                   enum x86_register object, unsigned spare, uint64_t resume)
{
    struct x86_code *code = &writer->code;
    uint64_t start = x86_here(code);
    if (!route->parallel)
        return (struct prelude){0, resume};
    if (route == &writer->allocation)
        emit_parallel_allocation(writer, object, spare);
    else
        emit_agent_call(code, route->parallel, object);
    x86_emit_jump(code, resume);
    return (struct prelude){start, resume};
}

static void emit_for_registers(struct x86_code *code, const struct route *route, unsigned spare,
                               bool save)
{
    uint64_t slot = route->saved;
    for (unsigned rest = route->registers & ~spare; rest; rest &= rest - 1, slot += 8) {
        enum x86_register name = LOWEST_REGISTER(rest);
        if (save)
            x86_emit_store(code, slot, name);
        else
            x86_emit_load(code, name, slot);
    }
}

/* Ends with the tail of `detour`, or without one in a jump to where the prelude resumes. */
static void emit_hook(struct writer *writer, const struct route *route, struct prelude prelude,
                      enum x86_register object, unsigned spare, const struct detour *detour)
{
    struct x86_code *code = &writer->code;
    const struct objects_template *source = &route->exclusive;
    if (prelude.parallel) {
        x86_emit_test_word_at(code, writer->single_ractor);
        x86_emit_branch(code, IF_ZERO, prelude.parallel);
    }
    if (route->countdown) {
        x86_emit_count_down(code, route->countdown);
        x86_emit_branch(code, IF_NOT_SIGN, prelude.resume);
    }
    emit_for_registers(code, route, spare, true);
    x86_emit_copy(code, R11, object);
    emit_template_part(code, source, source->start, source->done);

    size_t rare = code->size + (source->rare - source->done);
    emit_for_registers(code, route, spare, false);
    if (detour)
        emit_tail(code, detour);
    else
        x86_emit_jump(code, prelude.resume);
    code->failed |= code->size > rare;
    if (!code->failed)
        x86_emit_bytes(code, code->bytes + source->done, rare - code->size);
    emit_template_part(code, source, source->rare, source->end);
}

/* A stub whose hook follows a branch, on both its edges. The one that jumps is the usual one. */
static uint64_t emit_forked_stub(struct writer *writer, const struct route *route,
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

/* 0 for a kind of hook that has a template instead. */
static uint32_t function_for(const struct objects_entries *entries, enum hook_kind kind)
{
    switch (kind) {
    case HOOK_UNDONE_MOVE:
        return entries->undone_move;
    case HOOK_THREAD_START:
        return entries->thread_start;
    case HOOK_THREAD_END:
        return entries->thread_end;
    default:
        return 0;
    }
}

static uint64_t emit_stub(struct writer *writer, const struct hook *hook)
{
    struct x86_code *code = &writer->code;
    const struct detour *detour = &hook->detour;
    const struct route *route = hook->kind == HOOK_ALLOCATION ? &writer->allocation : &writer->free;
    uint32_t function = function_for(writer->entries, hook->kind);
    if (function)
        return emit_call_stub(code, hook, code->address + function);
    if (detour->on_both_edges)
        return emit_forked_stub(writer, route, hook);

    uint64_t resume = x86_end(&detour->moved[detour->count - 1]);
    if (detour->keep_flags || detour->hook_at < detour->count) {
        resume = x86_here(code);
        emit_tail(code, detour);
    }
    struct prelude prelude = emit_prelude(writer, route, hook->object, detour->spare, resume);

    uint64_t start = emit_head(code, detour);
    emit_hook(writer, route, prelude, hook->object, detour->spare, detour);
    return start;
}

/* The frame is the one that inject/journal.h describes. It is erased on the way out, so that a
 * detach finds only live ones. */
static struct error *emit_framed_call(struct writer *writer, uint64_t function)
{
    struct x86_code *code = &writer->code;
    x86_emit_push_word_at(code,
                          writer->journal->header.start + offsetof(struct journal_header, cookie));
    x86_emit_call(code, function);
    TRY(journal_add_wrapper(writer->journal, x86_here(code), writer->way_out, 0));
    x86_emit_clear_stack_word(code, 0);
    return NULL;
}

static struct error *emit_wrapper(struct writer *writer, uint64_t slow_path, uint64_t *start)
{
    struct x86_code *code = &writer->code;
    uint64_t resume = x86_here(code);
    x86_emit_stack_step(code, WRAPPER_FRAME);
    x86_emit_return(code);
    struct prelude prelude = emit_prelude(writer, &writer->allocation, RAX, LANE_REGISTERS, resume);

    x86_emit_alignment(code, STUB_ALIGNMENT);
    *start = x86_here(code);
    TRY(emit_framed_call(writer, slow_path));
    emit_hook(writer, &writer->allocation, prelude, RAX, LANE_REGISTERS, NULL);
    return NULL;
}

/* For a detour that replaces a call. Its frame returns to where that call would have. */
static struct error *emit_calling_stub(struct writer *writer, const struct hook *hook,
                                       uint64_t *start)
{
    struct x86_code *code = &writer->code;
    const struct detour *detour = &hook->detour;
    struct prelude prelude = emit_prelude(writer, &writer->allocation, hook->object, detour->spare,
                                          x86_end(&detour->moved[detour->count - 1]));
    uint64_t return_address = x86_end(&detour->moved[0]), constant = x86_here(code);
    x86_emit_bytes(code, &return_address, sizeof(return_address));

    x86_emit_alignment(code, STUB_ALIGNMENT);
    *start = x86_here(code);
    x86_emit_push_word_at(code, constant);
    TRY(emit_framed_call(writer, detour->moved[0].target));
    x86_emit_stack_step(code, WRAPPER_FRAME + sizeof(return_address));
    emit_moved(code, detour, 1, detour->count);
    emit_hook(writer, &writer->allocation, prelude, hook->object, detour->spare, NULL);
    return NULL;
}

static struct error *wrap_slow_paths(struct writer *writer, const struct plan *plan)
{
    static const uint8_t pop_frame_and_return[] = {0x48, 0x83, 0xc4, WRAPPER_FRAME, 0xc3};
    writer->way_out = code_find_bytes(&plan->ruby.image, pop_frame_and_return,
                                      sizeof(pop_frame_and_return), true);
    if (!writer->way_out)
        return error_new("its code has no `add rsp, 8; ret`, which a safe detach needs");
    VEC_EACH (slow_path, &plan->sites.slow_paths) {
        uint64_t wrapper = 0;
        VEC_EACH (call, &plan->sites.slow_calls) {
            if (call->target != *slow_path || !ruby_redirects_call(&plan->sites, call))
                continue;
            if (!wrapper)
                TRY(emit_wrapper(writer, *slow_path, &wrapper));
            struct x86_code patch = PATCH_AT(x86_end(call) - sizeof(int32_t));
            x86_emit_displacement(&patch, wrapper);
            TRY(add_patch(writer->journal, ENTRY_DISPLACEMENT, call, &patch));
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
    x86_emit_jump(&writer->code, x86_end(&detour->moved[detour->count - 1]));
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

static struct writer writer_for(struct plan *plan, const struct settings *settings)
{
    struct injection *injection = &plan->injection;
    const struct objects_entries *entries =
        &((const struct objects_head *)injection->code)->entries;
    uint64_t code = journal_code(&injection->journal), state = journal_data(&injection->journal);
    unsigned series = plan->ruby.layout.series;
    bool sampling = settings->sample_rate > 1, ractors = plan->vm.at.single_ractor;
    uint32_t parallel_allocation = sampling       ? entries->parallel_sampled_allocation
                                   : series >= 32 ? entries->parallel_allocation_3_2
                                                  : entries->parallel_allocation_3_0;
    return (struct writer){
        .code = stubs_begin(injection),
        .journal = &injection->journal,
        .allocation = {sampling       ? entries->sampled_allocation
                       : series >= 32 ? entries->allocation_3_2
                       : series >= 30 ? entries->allocation_3_0
                                      : entries->allocation_2_5,
                       ALLOCATION_TEMPLATE_REGISTERS,
                       state + offsetof(struct objects_state, allocation_registers),
                       ractors ? code + parallel_allocation : 0,
                       sampling ? state + offsetof(struct objects_state, allocations_to_skip) : 0},
        .free = {sampling ? entries->sampled_free : entries->free, FREE_TEMPLATE_REGISTERS,
                 state + offsetof(struct objects_state, free_registers),
                 ractors && !sampling ? code + entries->parallel_free : 0, 0},
        .entries = entries,
        .single_ractor = plan->vm.at.single_ractor,
    };
}

struct error *stubs_write(struct plan *plan, const struct settings *settings)
{
    struct writer writer = writer_for(plan, settings);
    TRY(wrap_slow_paths(&writer, plan));
    VEC_EACH (hook, &plan->sites.hooks) {
        uint64_t stub = 0;
        if (hook->kind == HOOK_SLOW_PATH)
            TRY(emit_entry_wrapper(&writer, &hook->detour, &stub));
        else if (hook->detour.moved[0].operation == OP_CALL)
            TRY(emit_calling_stub(&writer, hook, &stub));
        else
            stub = emit_stub(&writer, hook);
        TRY(add_jump(writer.journal, &hook->detour, stub));
    }
    VEC_EACH (guard, &plan->sites.guards)
        if (guard->forced)
            TRY(force_guard(writer.journal, guard));
    return stubs_end(&plan->injection, &writer.code);
}
