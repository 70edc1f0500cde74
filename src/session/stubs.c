#include "stubs.h"
#include "memattach/agent/objects.h"
#include "memattach/x86/emit.h"

#define RED_ZONE 128
#define STUB_ALIGNMENT 64
#define WRAPPER_FRAME 8

struct writer {
    struct x86_code code;
    struct journal *journal;
    uint64_t gate, single_ractor;
    uint64_t birth, parallel_birth, free, undone_move;
    bool sampling;
};

#define GATE(writer, member) ((writer)->gate + offsetof(struct objects_gate, member))

static void emit_agent_call(struct x86_code *code, uint64_t function, enum x86_register object)
{
    if (object != RDI) {
        x86_emit_push(code, RDI);
        x86_emit_copy(code, RDI, object);
    }
    x86_emit_call(code, function);
    if (object != RDI)
        x86_emit_pop(code, RDI);
}

/* Goes out of line, before the stub that uses it. 0 if this Ruby has no Ractors. */
static uint64_t emit_parallel_birth(struct writer *writer, enum x86_register object,
                                    uint64_t resume)
{
    struct x86_code *code = &writer->code;
    uint64_t start = x86_here(code);
    if (!writer->single_ractor)
        return 0;
    x86_emit_stack_step(code, -RED_ZONE);
    emit_agent_call(code, writer->parallel_birth, object);
    x86_emit_stack_step(code, RED_ZONE);
    x86_emit_jump(code, resume);
    return start;
}

static void emit_birth(struct writer *writer, enum x86_register object, uint64_t parallel,
                       uint64_t resume)
{
    struct x86_code *code = &writer->code;
    if (parallel) {
        x86_emit_test_word_at(code, writer->single_ractor);
        x86_emit_branch(code, IF_ZERO, parallel);
    }
    if (writer->sampling) {
        x86_emit_count_down(code, GATE(writer, births_to_skip));
        x86_emit_branch(code, IF_NOT_SIGN, resume);
    }
    x86_emit_store(code, GATE(writer, saved_stack_pointer), RSP);
    x86_emit_load_address(code, RSP, GATE(writer, stack) + GATE_STACK_BYTES - STUB_ALIGNMENT);
    emit_agent_call(code, writer->birth, object);
    x86_emit_load(code, RSP, GATE(writer, saved_stack_pointer));
    x86_emit_jump(code, resume);
}

static void emit_moved(struct x86_code *code, const struct detour *detour, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        x86_emit_moved(code, &detour->moved[i]);
}

static void emit_entry(struct x86_code *code, const struct detour *detour)
{
    x86_emit_stack_step(code, -RED_ZONE);
    if (detour->keep_flags)
        x86_emit_save_flags(code);
}

static void emit_exit(struct x86_code *code, const struct detour *detour, bool entered)
{
    if (detour->keep_flags)
        x86_emit_restore_flags(code);
    if (entered)
        x86_emit_stack_step(code, RED_ZONE);
    emit_moved(code, detour, detour->hook_at, detour->count);
    x86_emit_jump(code, x86_end(&detour->moved[detour->count - 1]));
}

static uint64_t emit_birth_stub(struct writer *writer, const struct hook *hook)
{
    struct x86_code *code = &writer->code;
    const struct detour *detour = &hook->detour;
    struct x86_instruction last = detour->moved[detour->count - 1];
    uint64_t resume = x86_end(&last);
    if (detour->keep_flags || detour->hook_at < detour->count) {
        resume = x86_here(code);
        emit_exit(code, detour, detour->keep_flags);
    }

    /* The edge that jumps comes in line, as it is the usual one where there is a choice. */
    uint64_t parallel = emit_parallel_birth(writer, hook->object, resume);
    if (detour->on_both_edges) {
        uint64_t other_edge = x86_here(code);
        emit_birth(writer, hook->object, parallel, resume);
        resume = last.target;
        parallel = emit_parallel_birth(writer, hook->object, resume);
        last.condition ^= 1;
        last.target = other_edge;
    }

    x86_emit_alignment(code, STUB_ALIGNMENT);
    uint64_t start = x86_here(code);
    emit_moved(code, detour, 0, detour->hook_at - detour->on_both_edges);
    if (detour->on_both_edges)
        x86_emit_moved(code, &last);
    if (detour->keep_flags)
        emit_entry(code, detour);
    emit_birth(writer, hook->object, parallel, resume);
    return start;
}

static uint64_t emit_free_stub(struct writer *writer, const struct hook *hook)
{
    struct x86_code *code = &writer->code;
    x86_emit_alignment(code, STUB_ALIGNMENT);
    uint64_t start = x86_here(code);
    emit_moved(code, &hook->detour, 0, hook->detour.hook_at);
    emit_entry(code, &hook->detour);
    emit_agent_call(code, hook->kind == HOOK_FREE ? writer->free : writer->undone_move,
                    hook->object);
    emit_exit(code, &hook->detour, true);
    return start;
}

/* The frame is the one that inject/journal.h describes. It is erased on the way out, so that a
 * detach finds only live ones. */
static struct error *emit_wrapper(struct writer *writer, uint64_t slow_path, uint64_t way_out,
                                  uint64_t *start)
{
    struct x86_code *code = &writer->code;
    uint64_t resume = x86_here(code);
    x86_emit_stack_step(code, WRAPPER_FRAME);
    x86_emit_return(code);
    uint64_t parallel = emit_parallel_birth(writer, RAX, resume);

    x86_emit_alignment(code, STUB_ALIGNMENT);
    *start = x86_here(code);
    x86_emit_push_word_at(code,
                          writer->journal->header.start + offsetof(struct journal_header, cookie));
    x86_emit_call(code, slow_path);
    TRY(journal_add_wrapper(writer->journal, x86_here(code), way_out));
    x86_emit_clear_stack_word(code, 0);
    emit_birth(writer, RAX, parallel, resume);
    return NULL;
}

/* Journals what `patch` has in place of the bytes of `instruction` that are at its address. */
static struct error *add_patch(struct writer *writer, enum entry_kind kind,
                               const struct x86_instruction *instruction,
                               const struct x86_code *patch)
{
    if (patch->failed)
        return error_new("the instruction at %#lx cannot be patched", instruction->address);
    return journal_add_patch(writer->journal, kind, patch->address,
                             instruction->bytes + (patch->address - instruction->address),
                             patch->bytes, patch->size);
}

#define PATCH_AT(place)                                                                            \
    {                                                                                              \
        .bytes = (uint8_t[8]){0}, .capacity = 8, .address = (place)                                \
    }

static struct error *wrap_slow_paths(struct writer *writer, const struct plan *plan)
{
    static const uint8_t pop_frame_and_return[] = {0x48, 0x83, 0xc4, WRAPPER_FRAME, 0xc3};
    uint64_t way_out = code_find_bytes(&plan->ruby.image, pop_frame_and_return,
                                       sizeof(pop_frame_and_return), true);
    if (!way_out)
        return error_new("its code has no `add rsp, 8; ret`, which a safe detach needs");
    VEC_EACH (slow_path, &plan->sites.slow_paths) {
        uint64_t wrapper;
        TRY(emit_wrapper(writer, *slow_path, way_out, &wrapper));
        VEC_EACH (call, &plan->sites.slow_calls) {
            struct x86_code patch = PATCH_AT(x86_end(call) - sizeof(int32_t));
            x86_emit_displacement(&patch, wrapper);
            if (call->target == *slow_path)
                TRY(add_patch(writer, ENTRY_DISPLACEMENT, call, &patch));
        }
    }
    return NULL;
}

static struct writer writer_for(struct plan *plan, const struct settings *settings)
{
    struct injection *injection = &plan->injection;
    const struct objects_entries *entries =
        &((const struct objects_head *)injection->code)->entries;
    uint64_t code = journal_code(&injection->journal);
    unsigned series = plan->ruby.layout.series;
    bool sampling = settings->sample_rate > 1;
    return (struct writer){
        .code = {injection->code, injection->code_used, AGENT_CODE_BYTES, code, false},
        .journal = &injection->journal,
        .gate = journal_data(&injection->journal),
        .single_ractor = plan->vm.at.single_ractor,
        .birth = code + (sampling       ? entries->sampled_birth
                         : series >= 32 ? entries->birth_3_2
                         : series >= 30 ? entries->birth_3_0
                                        : entries->birth_2_5),
        .parallel_birth = code + entries->parallel_birth,
        .free = code + (sampling ? entries->sampled_free : entries->free),
        .undone_move = code + entries->undone_move,
        .sampling = sampling,
    };
}

struct error *stubs_write(struct plan *plan, const struct settings *settings)
{
    struct writer writer = writer_for(plan, settings);
    TRY(wrap_slow_paths(&writer, plan));
    VEC_EACH (hook, &plan->sites.hooks) {
        const struct x86_instruction *replaced = &hook->detour.moved[0];
        struct x86_code patch = PATCH_AT(replaced->address);
        x86_emit_jump(&patch, hook->kind == HOOK_BIRTH ? emit_birth_stub(&writer, hook)
                                                       : emit_free_stub(&writer, hook));
        TRY(add_patch(&writer, ENTRY_JUMP, replaced, &patch));
    }
    VEC_EACH (guard, &plan->sites.guards) {
        struct x86_code patch = PATCH_AT(guard->branch.address);
        x86_emit_decided(&patch, &guard->branch, guard->slow_if_taken);
        /* Of a jump only the opcode changes; its displacement may have a patch of its own. */
        patch.size = guard->slow_if_taken && patch.size > 2 ? 2 : patch.size;
        if (guard->forced)
            TRY(add_patch(&writer, ENTRY_BRANCH, &guard->branch, &patch));
    }
    plan->injection.code_used = writer.code.size;
    return writer.code.failed ? error_new("it has too many hook sites, or they are too far apart")
                              : NULL;
}
