#include "decode.h"
#include "memattach/base/scope.h"

#include <capstone/capstone.h>
#include <string.h>

static enum x86_register find_register(unsigned name)
{
    static const unsigned parts[][5] = {
        {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
        {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
        {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
        {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
        {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL},
        {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
        {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
        {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
    };
    static const unsigned numbered[] = {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B};

    if (name == X86_REG_INVALID)
        return NO_REGISTER;
    for (size_t i = 0; i < COUNT_OF(numbered); i++)
        if (name - numbered[i] < 8)
            return R8 + (name - numbered[i]);
    for (enum x86_register whole = RAX; whole <= RDI; whole++)
        for (size_t i = 0; i < COUNT_OF(parts[0]); i++)
            if (parts[whole][i] == name)
                return whole;
    return name == X86_REG_RIP ? RIP : NO_REGISTER;
}

static uint8_t registers[X86_REG_ENDING];

static enum x86_register general_register(unsigned name)
{
    return name < X86_REG_ENDING ? registers[name] : NO_REGISTER;
}

static struct x86_operand convert_operand(const cs_insn *raw, uint8_t position)
{
    const cs_x86_op *from = &raw->detail->x86.operands[position];
    struct x86_operand operand = {.base = NO_REGISTER, .index = NO_REGISTER};
    if (position >= raw->detail->x86.op_count)
        return operand;
    operand.size = from->size;
    if (from->type == X86_OP_REG) {
        operand.base = general_register(from->reg);
        operand.kind = operand.base < RIP ? OPERAND_REGISTER : OPERAND_OTHER;
    } else if (from->type == X86_OP_IMM) {
        operand.kind = OPERAND_CONSTANT;
        operand.value = (uint64_t)from->imm;
    } else if (from->type == X86_OP_MEM) {
        operand.kind = OPERAND_MEMORY;
        operand.base = general_register(from->mem.base);
        operand.index = general_register(from->mem.index);
        operand.scale = (uint8_t)from->mem.scale;
        operand.thread_local = from->mem.segment == X86_REG_FS;
        operand.value = (uint64_t)from->mem.disp;
        if (operand.base == RIP)
            operand.value += raw->address + raw->size;
    }
    return operand;
}

struct meaning {
    enum x86_operation operation;
    enum x86_flag_use flags;
};

/* capstone's own lists of flags have gaps, so an instruction that is not named here may read them.
 */
static const struct meaning meanings[X86_INS_ENDING] = {
    [X86_INS_NOP] = {OP_NOP, FLAGS_UNREAD},
    [X86_INS_ENDBR64] = {OP_NOP, FLAGS_UNREAD},
    [X86_INS_MOV] = {OP_MOVE, FLAGS_UNREAD},
    [X86_INS_MOVABS] = {OP_MOVE, FLAGS_UNREAD},
    [X86_INS_MOVZX] = {OP_MOVE, FLAGS_UNREAD},
    [X86_INS_MOVQ] = {OP_VECTOR_MOVE, FLAGS_UNREAD},
    [X86_INS_MOVUPS] = {OP_VECTOR_MOVE, FLAGS_UNREAD},
    [X86_INS_MOVAPS] = {OP_VECTOR_MOVE, FLAGS_UNREAD},
    [X86_INS_MOVDQU] = {OP_VECTOR_MOVE, FLAGS_UNREAD},
    [X86_INS_MOVDQA] = {OP_VECTOR_MOVE, FLAGS_UNREAD},
    [X86_INS_VMOVUPS] = {OP_VECTOR_MOVE, FLAGS_UNREAD},
    [X86_INS_VMOVDQU] = {OP_VECTOR_MOVE, FLAGS_UNREAD},
    [X86_INS_LEA] = {OP_LEA, FLAGS_UNREAD},
    [X86_INS_ADD] = {OP_ADD, FLAGS_OVERWRITTEN},
    [X86_INS_XADD] = {OP_ADD, FLAGS_OVERWRITTEN},
    [X86_INS_INC] = {OP_ADD, FLAGS_UNREAD},
    [X86_INS_SUB] = {OP_SUB, FLAGS_OVERWRITTEN},
    [X86_INS_AND] = {OP_AND, FLAGS_OVERWRITTEN},
    [X86_INS_OR] = {OP_OR, FLAGS_OVERWRITTEN},
    [X86_INS_XOR] = {OP_XOR, FLAGS_OVERWRITTEN},
    [X86_INS_TEST] = {OP_TEST, FLAGS_OVERWRITTEN},
    [X86_INS_CMP] = {OP_COMPARE, FLAGS_OVERWRITTEN},
    [X86_INS_PUSH] = {OP_PUSH, FLAGS_UNREAD},
    [X86_INS_POP] = {OP_POP, FLAGS_UNREAD},
    [X86_INS_CALL] = {OP_CALL, FLAGS_OVERWRITTEN},
    [X86_INS_JMP] = {OP_JUMP, FLAGS_UNREAD},
    [X86_INS_RET] = {OP_RETURN, FLAGS_OVERWRITTEN},
    [X86_INS_UD2] = {OP_TRAP, FLAGS_OVERWRITTEN},
    [X86_INS_HLT] = {OP_TRAP, FLAGS_OVERWRITTEN},
    [X86_INS_INT3] = {OP_TRAP, FLAGS_MAY_READ},
    [X86_INS_NEG] = {OP_OTHER, FLAGS_OVERWRITTEN},
    [X86_INS_IMUL] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_MUL] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_DEC] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_NOT] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_BT] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_SHL] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_SHR] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_SAR] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_MOVSX] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_MOVSXD] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_MOVD] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_MOVHPS] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_PXOR] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_XORPS] = {OP_OTHER, FLAGS_UNREAD},
    [X86_INS_PUNPCKLQDQ] = {OP_OTHER, FLAGS_UNREAD},
};

static bool in_group(const cs_insn *raw, uint8_t group)
{
    return memchr(raw->detail->groups, group, raw->detail->groups_count);
}

static void describe_transfer(const cs_insn *raw, struct x86_instruction *instruction)
{
    const uint8_t *opcode = raw->detail->x86.opcode;
    bool short_branch = (opcode[0] & 0xf0) == 0x70;
    bool long_branch = opcode[0] == 0x0f && (opcode[1] & 0xf0) == 0x80;
    if (in_group(raw, CS_GRP_JUMP) && instruction->operation != OP_JUMP) {
        instruction->operation = OP_BRANCH;
        instruction->condition = opcode[long_branch] & 0xf;
    }
    enum x86_operation operation = instruction->operation;
    if (operation == OP_CALL || operation == OP_JUMP || operation == OP_BRANCH) {
        instruction->target = instruction->to.kind == OPERAND_CONSTANT ? instruction->to.value : 0;
        instruction->movable =
            short_branch || long_branch || (operation == OP_JUMP && instruction->target);
    } else {
        instruction->movable = operation != OP_RETURN && operation != OP_TRAP &&
                               !in_group(raw, CS_GRP_INT) && !in_group(raw, CS_GRP_BRANCH_RELATIVE);
    }
}

/* capstone 4 misplaces the displacement after some prefixes. Only a constant can follow it. */
static void find_rip_field(const cs_insn *raw, struct x86_instruction *instruction)
{
    for (uint8_t i = 0; i < raw->detail->x86.op_count; i++) {
        struct x86_operand operand = convert_operand(raw, i);
        if (operand.kind != OPERAND_MEMORY || operand.base != RIP)
            continue;
        uint32_t displacement = (uint32_t)(operand.value - x86_end(instruction));
        instruction->rip_target = operand.value;
        for (int at = raw->size - 4; at >= 2 && at >= raw->size - 8; at--)
            if (!memcmp(raw->bytes + at, &displacement, 4) && (raw->bytes[at - 1] & 0xc7) == 0x05)
                instruction->rip_field = (uint8_t)at;
        instruction->movable &= instruction->rip_field != 0;
    }
}

static unsigned written_registers(csh handle, const cs_insn *raw,
                                  const struct x86_instruction *instruction)
{
    enum x86_operation operation = instruction->operation;
    if (operation == OP_CALL)
        return CALLER_SAVED;
    if (operation == OP_TEST || operation == OP_COMPARE || operation == OP_NOP ||
        raw->id == X86_INS_BT)
        return 0;
    cs_regs read, written;
    uint8_t read_count = 0, written_count = 0;
    if (cs_regs_access(handle, raw, read, &read_count, written, &written_count) != CS_ERR_OK)
        return 0xffff;
    unsigned mask = 0;
    for (uint8_t i = 0; i < written_count; i++)
        mask |= REGISTER_BIT(general_register(written[i]));
    if (instruction->to.kind == OPERAND_REGISTER && operation != OP_PUSH)
        mask |= REGISTER_BIT(instruction->to.base);
    return mask & 0xffff;
}

static unsigned read_registers(const cs_insn *raw, const struct x86_instruction *instruction)
{
    enum x86_operation operation = instruction->operation;
    const struct x86_operand *to = &instruction->to;
    bool replaces = to->kind == OPERAND_REGISTER && to->size >= 4;
    if (replaces && operation == OP_XOR && x86_is_register(&instruction->from, to->base))
        return 0;
    if (operation == OP_OTHER && !instruction->movable) /* a system call, say */
        return 0xffff;
    replaces &= operation == OP_MOVE || operation == OP_LEA || operation == OP_POP;
    /* rax, rcx, rdx and rsp are often implied, and no one asks about them. */
    unsigned mask = REGISTER_BIT(RAX) | REGISTER_BIT(RCX) | REGISTER_BIT(RDX) | REGISTER_BIT(RSP);
    for (uint8_t i = replaces; i < raw->detail->x86.op_count; i++) {
        struct x86_operand operand = convert_operand(raw, i);
        mask |= REGISTER_BIT(operand.base) | REGISTER_BIT(operand.index);
    }
    for (uint8_t i = 0; i < raw->detail->regs_read_count; i++)
        mask |= REGISTER_BIT(general_register(raw->detail->regs_read[i]));
    return mask & 0xffff;
}

bool x86_decode(const uint8_t *bytes, size_t size, uint64_t address,
                struct x86_instruction *instruction)
{
    static csh handle;
    static cs_insn *raw;
    if (!raw && cs_open(CS_ARCH_X86, CS_MODE_64, &handle) == CS_ERR_OK) {
        cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
        raw = cs_malloc(handle);
        for (unsigned name = 0; name < X86_REG_ENDING; name++)
            registers[name] = (uint8_t)find_register(name);
    }
    if (!raw || !cs_disasm_iter(handle, &bytes, &size, &address, raw) || raw->size > X86_LONGEST)
        return false;

    struct meaning meaning = raw->id < X86_INS_ENDING ? meanings[raw->id] : (struct meaning){0};
    *instruction = (struct x86_instruction){.address = raw->address,
                                            .size = (uint8_t)raw->size,
                                            .operation = meaning.operation,
                                            .flags = meaning.flags,
                                            .to = convert_operand(raw, 0),
                                            .from = convert_operand(raw, 1)};
    memcpy(instruction->bytes, raw->bytes, raw->size);
    if (raw->id == X86_INS_INC) {
        instruction->from.kind = OPERAND_CONSTANT;
        instruction->from.value = 1;
    }
    describe_transfer(raw, instruction);
    find_rip_field(raw, instruction);
    instruction->written = written_registers(handle, raw, instruction);
    instruction->read = read_registers(raw, instruction);
    return true;
}
