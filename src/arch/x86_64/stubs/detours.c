#include "detours.h"
#include "memattach/port/machine.h"

#include <string.h>

struct x86_code area_code(struct stub_area area)
{
    return (struct x86_code){area.code, *area.used, area.journal->header.code_size,
                             journal_code(area.journal), false};
}

struct error *area_keep(struct stub_area area, const struct x86_code *code)
{
    if (code->failed)
        return error_new("it has too many hook sites, or they are too far apart");
    *area.used = code->size;
    return NULL;
}

void emit_agent_call(struct x86_code *code, uint64_t function, enum x86_register object)
{
    x86_emit_stack_step(code, -RED_ZONE_BYTES);
    if (object != RDI) {
        x86_emit_push(code, RDI);
        x86_emit_copy(code, RDI, object);
    }
    x86_emit_call(code, function);
    if (object != RDI)
        x86_emit_pop(code, RDI);
    x86_emit_stack_step(code, RED_ZONE_BYTES);
}

void emit_template_part(struct x86_code *code, const struct objects_template *source, uint32_t from,
                        uint32_t to)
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

void emit_template_end(struct x86_code *code, const struct objects_template *source, size_t gap)
{
    size_t rare = gap + (source->rare - source->done);
    code->failed |= code->size > rare;
    if (!code->failed)
        x86_emit_bytes(code, code->bytes + source->done, rare - code->size);
    emit_template_part(code, source, source->rare, source->end);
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
        x86_emit_stack_step(code, -RED_ZONE_BYTES);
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
        x86_emit_stack_step(code, RED_ZONE_BYTES);
    }
    emit_moved(code, detour, detour->hook_at, detour->count);
    x86_emit_jump(code, detour_end(detour));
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

struct error *add_displacement(struct journal *journal, const struct x86_instruction *call,
                               uint64_t target)
{
    struct x86_code patch = PATCH_AT(x86_end(call) - sizeof(int32_t));
    x86_emit_displacement(&patch, target);
    return add_patch(journal, ENTRY_DISPLACEMENT, call, &patch);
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
