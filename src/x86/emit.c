#include "memattach/x86/emit.h"

#include <string.h>

#define EMIT(code, ...)                                                                            \
    x86_emit_bytes(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

enum {
    REX_W = 0x48,
    REX_R = 0x44,
    REX_B = 0x41,
};

uint64_t x86_here(const struct x86_code *code)
{
    return code->address + code->size;
}

void x86_emit_bytes(struct x86_code *code, const void *bytes, size_t size)
{
    if (size > code->capacity - code->size) {
        code->failed = true;
        return;
    }
    memcpy(code->bytes + code->size, bytes, size);
    code->size += size;
}

void x86_emit_alignment(struct x86_code *code, size_t unit)
{
    while (x86_here(code) % unit && !code->failed)
        EMIT(code, 0xcc);
}

static int32_t reach(struct x86_code *code, uint64_t from, uint64_t target)
{
    int64_t distance = (int64_t)(target - from);
    code->failed |= distance != (int32_t)distance;
    return (int32_t)distance;
}

void x86_emit_displacement(struct x86_code *code, uint64_t target)
{
    int32_t displacement = reach(code, x86_here(code) + sizeof(displacement), target);
    x86_emit_bytes(code, &displacement, sizeof(displacement));
}

void x86_emit_jump(struct x86_code *code, uint64_t target)
{
    EMIT(code, 0xe9);
    x86_emit_displacement(code, target);
}

void x86_emit_call(struct x86_code *code, uint64_t target)
{
    EMIT(code, 0xe8);
    x86_emit_displacement(code, target);
}

void x86_emit_branch(struct x86_code *code, enum x86_condition condition, uint64_t target)
{
    EMIT(code, 0x0f, (uint8_t)(0x80 | condition));
    x86_emit_displacement(code, target);
}

void x86_emit_return(struct x86_code *code)
{
    EMIT(code, 0xc3);
}

void x86_emit_moved(struct x86_code *code, const struct x86_instruction *instruction)
{
    code->failed |= !instruction->movable;
    if (instruction->operation == OP_BRANCH) {
        x86_emit_branch(code, instruction->condition, instruction->target);
    } else if (instruction->operation == OP_JUMP) {
        x86_emit_jump(code, instruction->target);
    } else {
        struct x86_instruction copy = *instruction;
        if (copy.rip_field) {
            int32_t displacement = reach(code, x86_here(code) + copy.size, copy.rip_target);
            memcpy(copy.bytes + copy.rip_field, &displacement, sizeof(displacement));
        }
        x86_emit_bytes(code, copy.bytes, copy.size);
    }
}

static void emit_with_register(struct x86_code *code, uint8_t opcode, enum x86_register name)
{
    if (name >= R8)
        EMIT(code, REX_B);
    EMIT(code, (uint8_t)(opcode | (name & 7)));
}

void x86_emit_push(struct x86_code *code, enum x86_register name)
{
    emit_with_register(code, 0x50, name);
}

void x86_emit_pop(struct x86_code *code, enum x86_register name)
{
    emit_with_register(code, 0x58, name);
}

void x86_emit_copy(struct x86_code *code, enum x86_register to, enum x86_register from)
{
    EMIT(code, (uint8_t)(REX_W | (from >= R8 ? REX_R : 0) | (to >= R8 ? REX_B : 0)), 0x89,
         (uint8_t)(0xc0 | (from & 7) << 3 | (to & 7)));
}

void x86_emit_stack_step(struct x86_code *code, int32_t bytes)
{
    EMIT(code, REX_W, 0x8d, 0xa4, 0x24); /* lea rsp, [rsp + bytes] */
    x86_emit_bytes(code, &bytes, sizeof(bytes));
}

void x86_emit_push_word_at(struct x86_code *code, uint64_t address)
{
    EMIT(code, 0xff, 0x35); /* push [rip + ...] */
    x86_emit_displacement(code, address);
}

void x86_emit_clear_stack_word(struct x86_code *code, int8_t offset)
{
    EMIT(code, REX_W, 0xc7, 0x44, 0x24, (uint8_t)offset, 0, 0, 0, 0); /* mov [rsp + offset], 0 */
}

static void emit_with_address(struct x86_code *code, uint8_t opcode, enum x86_register name,
                              uint64_t address)
{
    EMIT(code, name >= R8 ? REX_W | REX_R : REX_W, opcode, (uint8_t)((name & 7) << 3 | 5));
    x86_emit_displacement(code, address);
}

void x86_emit_store(struct x86_code *code, uint64_t address, enum x86_register from)
{
    emit_with_address(code, 0x89, from, address);
}

void x86_emit_load(struct x86_code *code, enum x86_register to, uint64_t address)
{
    emit_with_address(code, 0x8b, to, address);
}

void x86_emit_load_address(struct x86_code *code, enum x86_register to, uint64_t address)
{
    emit_with_address(code, 0x8d, to, address);
}

void x86_emit_test_word_at(struct x86_code *code, uint64_t address)
{
    EMIT(code, REX_W, 0x83, 0x3d);            /* cmp qword [rip + ...], 0 */
    x86_emit_displacement(code, address - 1); /* the constant is still to come */
    EMIT(code, 0);
}

void x86_emit_count_down(struct x86_code *code, uint64_t address)
{
    EMIT(code, 0xff, 0x0d); /* dec dword [rip + ...] */
    x86_emit_displacement(code, address);
}

void x86_emit_save_flags(struct x86_code *code)
{
    x86_emit_push(code, RAX);
    EMIT(code, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto al */
    x86_emit_push(code, RAX);
    EMIT(code, REX_W, 0x8b, 0x44, 0x24, 0x08); /* mov rax, [rsp + 8] */
}

void x86_emit_restore_flags(struct x86_code *code)
{
    x86_emit_pop(code, RAX);
    EMIT(code, 0x04, 0x7f, 0x9e); /* add al, 127, which overflows if al is 1; sahf */
    x86_emit_pop(code, RAX);
}

void x86_emit_decided(struct x86_code *code, const struct x86_instruction *branch, bool taken)
{
    if (branch->size == 2 && taken) {
        EMIT(code, 0xeb, branch->bytes[1]);
    } else if (branch->size == 2) {
        EMIT(code, 0x66, 0x90);
    } else if (branch->size == 6 && taken) {
        EMIT(code, REX_W, 0xe9); /* the prefix only fills the byte */
        x86_emit_bytes(code, branch->bytes + 2, 4);
    } else if (branch->size == 6) {
        EMIT(code, 0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00);
    } else {
        code->failed = true;
    }
}
