#include "detours.h"
#include "buffers.h"
#include "memattach/base/scope.h"
#include "memattach/protocol/agent.h"

#include <string.h>

#define RED_ZONE 128

struct error *place_agent(struct plan *plan, const struct settings *settings, const uint8_t *image,
                          const uint8_t *image_end, size_t state_size)
{
    struct injection *injection = &plan->injection;
    struct injection_sizes sizes = {AGENT_CODE_BYTES, ROUND_UP(state_size, PAGE_BYTES), 0};
    uint64_t shared_bytes = 0;
    TRY(buffers_plan(plan, settings, sizes.data, &shared_bytes));
    sizes.shared = shared_bytes;
    TRY(injection_init(injection, plan->process, &plan->survey.maps, plan->ruby.image.range,
                       sizes));
    injection->code_used = (size_t)(image_end - image);
    memcpy(injection->code, image, injection->code_used);
    return NULL;
}

struct x86_code stubs_begin(const struct injection *injection)
{
    /* Their speed varies with their place in a page, which the agent's size should not decide. */
    return (struct x86_code){injection->code, ROUND_UP(injection->code_used, PAGE_BYTES),
                             AGENT_CODE_BYTES, journal_code(&injection->journal), false};
}

struct error *stubs_end(struct injection *injection, const struct x86_code *code)
{
    injection->code_used = code->size;
    return code->failed ? error_new("it has too many hook sites, or they are too far apart") : NULL;
}

void emit_agent_call(struct x86_code *code, uint64_t function, enum x86_register object)
{
    x86_emit_stack_step(code, -RED_ZONE);
    if (object != RDI) {
        x86_emit_push(code, RDI);
        x86_emit_copy(code, RDI, object);
    }
    x86_emit_call(code, function);
    if (object != RDI)
        x86_emit_pop(code, RDI);
    x86_emit_stack_step(code, RED_ZONE);
}

void emit_moved(struct x86_code *code, const struct detour *detour, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        x86_emit_moved(code, &detour->moved[i]);
}

uint64_t emit_head(struct x86_code *code, const struct detour *detour)
{
    x86_emit_alignment(code, STUB_ALIGNMENT);
    uint64_t start = x86_here(code);
    emit_moved(code, detour, 0, detour->hook_at);
    if (detour->flags_register) {
        x86_emit_save_flags_in(code, LOWEST_REGISTER(detour->flags_register));
    } else if (detour->keep_flags) {
        x86_emit_stack_step(code, -RED_ZONE);
        x86_emit_save_flags(code);
    }
    return start;
}

void emit_tail(struct x86_code *code, const struct detour *detour)
{
    if (detour->flags_register) {
        x86_emit_restore_flags_from(code, LOWEST_REGISTER(detour->flags_register));
    } else if (detour->keep_flags) {
        x86_emit_restore_flags(code);
        x86_emit_stack_step(code, RED_ZONE);
    }
    emit_moved(code, detour, detour->hook_at, detour->count);
    x86_emit_jump(code, x86_end(&detour->moved[detour->count - 1]));
}

uint64_t emit_call_stub(struct x86_code *code, const struct hook *hook, uint64_t function)
{
    uint64_t start = emit_head(code, &hook->detour);
    emit_agent_call(code, function, hook->object);
    emit_tail(code, &hook->detour);
    return start;
}

struct error *add_patch(struct journal *journal, enum entry_kind kind,
                        const struct x86_instruction *instruction, const struct x86_code *patch)
{
    if (patch->failed)
        return error_new("the instruction at %#lx cannot be patched", instruction->address);
    return journal_add_patch(journal, kind, patch->address,
                             instruction->bytes + (patch->address - instruction->address),
                             patch->bytes, patch->size);
}

struct error *add_jump(struct journal *journal, const struct detour *detour, uint64_t stub)
{
    const struct x86_instruction *first = &detour->moved[0];
    struct x86_code patch = PATCH_AT(first->address);
    x86_emit_jump(&patch, stub);
    if (first->size >= X86_JUMP_SIZE || patch.failed)
        return add_patch(journal, ENTRY_JUMP, first, &patch);

    uint8_t original[X86_JUMP_SIZE + X86_LONGEST];
    for (size_t i = 0, size = 0; size < X86_JUMP_SIZE; size += first[i++].size)
        memcpy(original + size, first[i].bytes, first[i].size);
    return journal_add_patch(journal, ENTRY_PROLOGUE, first->address, original, patch.bytes,
                             patch.size);
}
