#include "memattach/arch/getter.h"
#include "decode.h"

#define STEP_LIMIT 200
#define STACK_WORDS 128
#define STACK_BASE (UINT64_C(1) << 62) /* no process has such addresses */
#define RETURN_TO_US (STACK_BASE - 1)

struct value {
    bool known;
    uint64_t bits, address, base, base_address;
};

struct machine {
    const struct getter_call *call;
    uint64_t next, first_tested;
    struct value registers[RIP], stack[STACK_WORDS];
    struct value zero_flag; /* the flag is set if these bits are 0 */
};

static struct value constant(uint64_t bits)
{
    return (struct value){.known = true, .bits = bits};
}

static uint64_t truncated(uint64_t bits, unsigned size)
{
    return size >= 8 ? bits : bits & ((UINT64_C(1) << size * 8) - 1);
}

static struct value address_of(const struct machine *machine, const struct x86_operand *operand)
{
    struct value base = operand->base < RIP ? machine->registers[operand->base] : constant(0);
    struct value index = operand->index < RIP ? machine->registers[operand->index] : constant(0);
    uint64_t segment = operand->thread_local ? machine->call->thread_pointer : 0;
    return (struct value){.known = base.known && index.known,
                          .bits =
                              segment + base.bits + index.bits * operand->scale + operand->value,
                          .base = base.bits,
                          .base_address = base.address};
}

static struct value *stack_word(struct machine *machine, struct value address)
{
    uint64_t offset = address.bits - STACK_BASE;
    return address.known && offset < STACK_WORDS * 8UL ? &machine->stack[offset / 8] : NULL;
}

static struct value load(struct machine *machine, const struct x86_operand *operand)
{
    struct value value = {0};
    if (operand->kind == OPERAND_CONSTANT)
        return constant(operand->value);
    if (operand->kind == OPERAND_REGISTER) {
        value = machine->registers[operand->base];
        value.known &= operand->size >= 4; /* ah and al are not told apart */
    } else if (operand->kind == OPERAND_MEMORY) {
        value = address_of(machine, operand);
        const struct value *spilled = stack_word(machine, value);
        if (spilled)
            return operand->size == 8 ? *spilled : (struct value){0};
        value.address = value.bits;
        value.bits = 0;
        value.known = value.known && operand->size <= 8 &&
                      memory_read(machine->call->memory, value.address, &value.bits, operand->size);
    }
    value.bits = truncated(value.bits, operand->size);
    return value;
}

static bool store(struct machine *machine, const struct x86_operand *operand, struct value value)
{
    struct value *place = NULL;
    if (operand->kind == OPERAND_REGISTER)
        place = &machine->registers[operand->base];
    else if (operand->kind == OPERAND_MEMORY)
        place = stack_word(machine, address_of(machine, operand));
    value.bits = truncated(value.bits, operand->size);
    value.known &= operand->size >= 4;
    if (place)
        *place = value;
    return place;
}

static bool push(struct machine *machine, struct value value)
{
    machine->registers[RSP].bits -= 8;
    struct value *top = stack_word(machine, machine->registers[RSP]);
    if (top)
        *top = value;
    return top;
}

static struct value pop(struct machine *machine)
{
    const struct value *top = stack_word(machine, machine->registers[RSP]);
    machine->registers[RSP].bits += 8;
    return top ? *top : (struct value){0};
}

static bool go_to(struct machine *machine, struct value target)
{
    machine->next = target.bits;
    return target.known;
}

static bool calculate(struct machine *machine, const struct x86_instruction *instruction)
{
    struct value left = load(machine, &instruction->to), right = load(machine, &instruction->from);
    enum x86_operation operation = instruction->operation;
    struct value result = {.known = left.known && right.known, .address = left.address};
    if (operation == OP_ADD)
        result.bits = left.bits + right.bits;
    else if (operation == OP_SUB || operation == OP_COMPARE)
        result.bits = left.bits - right.bits;
    else if (operation == OP_AND || operation == OP_TEST)
        result.bits = left.bits & right.bits;
    else if (x86_is_register(&instruction->to, instruction->from.base) &&
             instruction->from.kind == OPERAND_REGISTER)
        result = constant(0);
    else
        result.bits = left.bits ^ right.bits;
    result.bits = truncated(result.bits, instruction->to.size);
    machine->zero_flag = result;
    result.address = 0;
    return operation == OP_TEST || operation == OP_COMPARE ||
           store(machine, &instruction->to, result);
}

static bool branch(struct machine *machine, const struct x86_instruction *instruction)
{
    if (!machine->first_tested)
        machine->first_tested = machine->zero_flag.address;
    if ((machine->zero_flag.bits == 0) == (instruction->condition == IF_ZERO))
        machine->next = instruction->target;
    return machine->zero_flag.known &&
           (instruction->condition == IF_ZERO || instruction->condition == IF_NOT_ZERO);
}

static bool execute(struct machine *machine, const struct x86_instruction *instruction)
{
    const struct x86_operand *to = &instruction->to, *from = &instruction->from;
    machine->next = x86_end(instruction);
    switch (instruction->operation) {
    case OP_NOP:
        return true;
    case OP_MOVE:
        return store(machine, to, load(machine, from));
    case OP_LEA: {
        struct value address = address_of(machine, from);
        return store(machine, to, (struct value){.known = address.known, .bits = address.bits});
    }
    case OP_ADD:
    case OP_SUB:
    case OP_AND:
    case OP_XOR:
    case OP_TEST:
    case OP_COMPARE:
        return calculate(machine, instruction);
    case OP_PUSH:
        return push(machine, load(machine, to));
    case OP_POP:
        return store(machine, to, pop(machine));
    case OP_CALL:
        return go_to(machine, load(machine, to)) && push(machine, constant(x86_end(instruction)));
    case OP_JUMP:
        return go_to(machine, load(machine, to));
    case OP_BRANCH:
        return branch(machine, instruction);
    case OP_RETURN:
        return go_to(machine, pop(machine));
    default:
        return false;
    }
}

/* An accessor leaves its own image only to find thread-local data, in one of two ways that "ELF
 * Handling For Thread-Local Storage" and the x86-64 psABI describe. */
static bool find_thread_local(struct machine *machine)
{
    const struct getter_call *call = machine->call;
    struct value *rax = &machine->registers[RAX], *rdi = &machine->registers[RDI];
    uint64_t pair[2], vector, block;
    if (rax->known && memory_read(call->memory, rax->bits, pair, sizeof(pair)) &&
        pair[0] == machine->next) {
        *rax = constant(pair[1]); /* a descriptor: its function, then the offset from fs */
    } else if (call->thread_pointer && rdi->known &&
               memory_read(call->memory, rdi->bits, pair, sizeof(pair)) &&
               memory_word(call->memory, call->thread_pointer + 8, &vector) &&
               memory_word(call->memory, vector + pair[0] * call->tls_vector_entry, &block)) {
        *rax = constant(block + pair[1]); /* __tls_get_addr: a module, then an offset */
    } else {
        return false;
    }
    return go_to(machine, pop(machine));
}

static bool step(struct machine *machine)
{
    const struct getter_call *call = machine->call;
    if (machine->next < call->code_start || machine->next >= call->code_end)
        return find_thread_local(machine);
    uint8_t bytes[X86_LONGEST];
    size_t size = call->memory->read(call->memory, machine->next, bytes, sizeof(bytes));
    struct x86_instruction instruction;
    return x86_decode(bytes, size, machine->next, &instruction) && execute(machine, &instruction);
}

bool getter_run(const struct getter_call *call, struct getter_result *result)
{
    struct machine machine = {.call = call, .next = call->function};
    machine.registers[RDI] = constant(call->argument);
    machine.registers[RSP] = constant(STACK_BASE + STACK_WORDS * 8UL);
    bool going = push(&machine, constant(RETURN_TO_US));
    for (int steps = 0; going && machine.next != RETURN_TO_US; steps++)
        going = steps < STEP_LIMIT && step(&machine);
    struct value rax = machine.registers[RAX];
    *result = (struct getter_result){rax.bits, rax.address, rax.base, rax.base_address,
                                     machine.first_tested};
    return going && rax.known && rax.address;
}
