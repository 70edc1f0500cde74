#include "detours.h"
#include "memattach/agent/agent.h"

struct x86_code stubs_begin(const struct injection *injection)
{
    return (struct x86_code){injection->code, injection->code_used, AGENT_CODE_BYTES,
                             journal_code(&injection->journal), false};
}

struct error *stubs_end(struct injection *injection, const struct x86_code *code)
{
    injection->code_used = code->size;
    return code->failed ? error_new("it has too many hook sites, or they are too far apart") : NULL;
}

uint64_t emit_call_stub(struct x86_code *code, const struct hook *hook, uint64_t function)
{
    const struct detour *detour = &hook->detour;
    x86_emit_alignment(code, 64);
    uint64_t start = x86_here(code);
    for (size_t i = 0; i < detour->hook_at; i++)
        x86_emit_moved(code, &detour->moved[i]);
    x86_emit_stack_step(code, -128);
    if (detour->keep_flags)
        x86_emit_save_flags(code);
    x86_emit_push(code, RDI);
    x86_emit_copy(code, RDI, hook->object);
    x86_emit_call(code, function);
    x86_emit_pop(code, RDI);
    if (detour->keep_flags)
        x86_emit_restore_flags(code);
    x86_emit_stack_step(code, 128);
    for (size_t i = detour->hook_at; i < detour->count; i++)
        x86_emit_moved(code, &detour->moved[i]);
    x86_emit_jump(code, x86_end(&detour->moved[detour->count - 1]));
    return start;
}

struct error *add_jump(struct journal *journal, const struct hook *hook, uint64_t stub)
{
    const struct x86_instruction *replaced = &hook->detour.moved[0];
    struct x86_code patch = {.bytes = (uint8_t[8]){0}, .capacity = 8, .address = replaced->address};
    x86_emit_jump(&patch, stub);
    if (patch.failed)
        return error_new("the instruction at %#lx cannot be patched", replaced->address);
    return journal_add_patch(journal, ENTRY_JUMP, patch.address, replaced->bytes, patch.bytes,
                             patch.size);
}
