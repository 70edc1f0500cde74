#include "emit.h"
#include "memattach/base/memory.h"
#include "memattach/port/machine.h"

#include <string.h>

#define EMIT(code, ...)                                                                            \
    x86_emit_bytes(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

#define JUMP_THROUGH_SIZE 6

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

bool x86_reaches(uint64_t from, uint64_t target)
{
    return (int64_t)(target - from) == (int32_t)(target - from);
}

static int32_t reach(struct x86_code *code, uint64_t from, uint64_t target)
{
    code->failed |= !x86_reaches(from, target);
    return (int32_t)(target - from);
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

void x86_emit_clear_stack_top(struct x86_code *code)
{
    EMIT(code, REX_W, 0xc7, 0x44, 0x24, 0, 0, 0, 0, 0); /* mov [rsp + 0], 0 */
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

static void emit_flags_to_rax(struct x86_code *code)
{
    EMIT(code, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto al */
}

static void emit_flags_from_rax(struct x86_code *code)
{
    EMIT(code, 0x04, 0x7f, 0x9e); /* add al, 127, which overflows if al is 1; sahf */
}

static void emit_swap_with_rax(struct x86_code *code, enum x86_register name)
{
    EMIT(code, name >= R8 ? REX_W | REX_B : REX_W, (uint8_t)(0x90 | (name & 7)));
}

void x86_emit_save_flags(struct x86_code *code)
{
    x86_emit_push(code, RAX);
    emit_flags_to_rax(code);
    x86_emit_push(code, RAX);
    EMIT(code, REX_W, 0x8b, 0x44, 0x24, 0x08); /* mov rax, [rsp + 8] */
}

void x86_emit_restore_flags(struct x86_code *code)
{
    x86_emit_pop(code, RAX);
    emit_flags_from_rax(code);
    x86_emit_pop(code, RAX);
}

void x86_emit_save_flags_in(struct x86_code *code, enum x86_register name)
{
    emit_swap_with_rax(code, name);
    emit_flags_to_rax(code);
    emit_swap_with_rax(code, name);
}

void x86_emit_restore_flags_from(struct x86_code *code, enum x86_register name)
{
    emit_swap_with_rax(code, name);
    emit_flags_from_rax(code);
    emit_swap_with_rax(code, name);
}

void x86_emit_decided(struct x86_code *code, const struct x86_instruction *branch, bool taken)
{
    const uint8_t *bytes = branch->bytes;
    if (branch->size == 2) {
        EMIT(code, taken ? 0xeb : bytes[0], taken ? bytes[1] : 0);
    } else if (branch->size == 6 && taken) {
        EMIT(code, REX_W, 0xe9); /* the prefix only fills the byte */
        x86_emit_bytes(code, bytes + 2, 4);
    } else if (branch->size == 6 && is_on_one_page(branch->address, 2)) {
        EMIT(code, 0xeb, 4); /* over the rest */
        x86_emit_bytes(code, bytes + 2, 4);
    } else if (branch->size == 6) {
        EMIT(code, bytes[0], bytes[1], 0, 0, 0, 0);
    } else {
        code->failed = true;
    }
}

void x86_emit_jump_through(struct x86_code *code, uint64_t address)
{
    EMIT(code, 0xff, 0x25);
    x86_emit_displacement(code, address);
}

void x86_emit_jump_to_register(struct x86_code *code, enum x86_register name)
{
    if (name >= R8)
        EMIT(code, REX_B);
    EMIT(code, 0xff, (uint8_t)(0xe0 | (name & 7)));
}

static bool is_surely_near(const struct x86_code *code, uint64_t target)
{
    return x86_reaches(x86_here(code), target) && x86_reaches(x86_here(code) + X86_LONGEST, target);
}

static void emit_absolute_jump(struct x86_code *code, uint64_t target)
{
    x86_emit_jump_through(code, x86_here(code) + JUMP_THROUGH_SIZE);
    x86_emit_bytes(code, &target, sizeof(target));
}

void x86_emit_jump_far(struct x86_code *code, uint64_t target)
{
    (is_surely_near(code, target) ? x86_emit_jump : emit_absolute_jump)(code, target);
}

void x86_emit_constant(struct x86_code *code, enum x86_register to, uint64_t value)
{
    bool wide = value > UINT32_MAX;
    if (wide || to >= R8)
        EMIT(code, (uint8_t)((wide ? REX_W : 0) | (to >= R8 ? REX_B : 0)));
    EMIT(code, (uint8_t)(0xb8 | (to & 7)));
    x86_emit_bytes(code, &value, wide ? 8 : 4);
}

void x86_emit_load_far(struct x86_code *code, enum x86_register to, uint64_t address)
{
    if (is_surely_near(code, address)) {
        x86_emit_load(code, to, address);
        return;
    }
    x86_emit_constant(code, to, address);
    EMIT(code, to >= R8 ? REX_W | REX_R | REX_B : REX_W, 0x8b, (uint8_t)(0x44 | (to & 7) << 3),
         (uint8_t)(0x20 | (to & 7)), 0); /* mov to, [to + 0] */
}

/* The operand's address goes into a borrowed register. Only the plainest instructions qualify. */
static void emit_with_far_operand(struct x86_code *code, const struct x86_instruction *instruction)
{
    struct x86_instruction copy = *instruction;
    enum x86_operation operation = copy.operation;
    uint8_t *form = &copy.bytes[copy.rip_field - 1];
    enum x86_register base = (*form >> 3 & 7) == RSI ? RDI : RSI;
    bool has_rex = (copy.bytes[0] & 0xf0) == 0x40;
    code->failed |= (operation != OP_MOVE && operation != OP_LEA && operation != OP_TEST &&
                     operation != OP_COMPARE) ||
                    (has_rex && copy.bytes[0] & 1) || x86_is_register(&copy.to, RSP) ||
                    x86_is_register(&copy.from, RSP);
    *form = (uint8_t)(0x80 | (*form & 0x38) | base); /* [base + 32 bits] */
    memset(copy.bytes + copy.rip_field, 0, sizeof(int32_t));

    x86_emit_stack_step(code, -RED_ZONE_BYTES);
    x86_emit_push(code, base);
    x86_emit_constant(code, base, copy.rip_target);
    x86_emit_bytes(code, copy.bytes, copy.size);
    x86_emit_pop(code, base);
    x86_emit_stack_step(code, RED_ZONE_BYTES);
}

void x86_emit_moved_far(struct x86_code *code, const struct x86_instruction *instruction)
{
    uint64_t target = instruction->rip_field ? instruction->rip_target : instruction->target;
    if (!instruction->movable || !target || is_surely_near(code, target)) {
        x86_emit_moved(code, instruction);
    } else if (instruction->rip_field) {
        emit_with_far_operand(code, instruction);
    } else {
        if (instruction->operation == OP_BRANCH)
            EMIT(code, (uint8_t)(0x70 | (instruction->condition ^ 1)),
                 JUMP_THROUGH_SIZE + sizeof(target));
        emit_absolute_jump(code, target);
    }
}
