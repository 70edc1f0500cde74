#include "borrowed_frame.h"
#include "memattach/base/scope.h"

#define LOCALS_LIMIT 256
#define FUNCTION_BYTES_LIMIT 4096

static bool changes_stack_by(const struct x86_instruction *instruction,
                             enum x86_operation operation)
{
    return instruction->operation == operation && x86_is_register(&instruction->to, RSP) &&
           instruction->from.kind == OPERAND_CONSTANT;
}

static bool moves_stack(const struct x86_instruction *instruction)
{
    enum x86_operation operation = instruction->operation;
    return operation == OP_PUSH || operation == OP_POP ||
           (instruction->written & REGISTER_BIT(RSP) && operation != OP_CALL &&
            operation != OP_RETURN);
}

static bool sets_frame_pointer(const struct x86_instruction *instruction)
{
    return instruction->operation == OP_MOVE && x86_is_register(&instruction->to, RBP) &&
           x86_is_register(&instruction->from, RSP);
}

static bool is_callee_saved(const struct x86_operand *operand)
{
    return operand->kind == OPERAND_REGISTER && operand->base != RSP &&
           !(REGISTER_BIT(operand->base) & CALLER_SAVED);
}

/* Pushes and then a subtraction, before any jump. Gives the index after that, or 0. */
static size_t read_prologue(const struct instructions *code, struct borrowed_frame *frame,
                            unsigned *links)
{
    for (size_t i = 0; i < code->count && frame->prologue_length < BORROWED_PROLOGUE_LIMIT; i++) {
        const struct x86_instruction *instruction = &code->items[i];
        if (instruction->operation == OP_PUSH && is_callee_saved(&instruction->to)) {
            *links |= REGISTER_BIT(instruction->to.base);
            frame->bytes += sizeof(uint64_t);
        } else if (sets_frame_pointer(instruction) && *links & REGISTER_BIT(RBP)) {
            *links &= ~REGISTER_BIT(RBP);
        } else if (changes_stack_by(instruction, OP_SUB)) {
            frame->bytes += instruction->from.value;
            frame->prologue[frame->prologue_length++] = *instruction;
            return i + 1;
        } else if (moves_stack(instruction) || x86_transfers_control(instruction) ||
                   x86_is_register(&instruction->from, RSP)) {
            return 0;
        } else {
            continue;
        }
        frame->prologue[frame->prologue_length++] = *instruction;
    }
    return 0;
}

/* Whether the instructions from `at` on undo the prologue and return, and do nothing else. */
static bool is_epilogue(const struct instructions *code, size_t at,
                        const struct borrowed_frame *frame)
{
    for (size_t i = frame->prologue_length; i--;) {
        const struct x86_instruction *step = &frame->prologue[i], *undoing = &code->items[at];
        if (sets_frame_pointer(step))
            continue;
        bool undone =
            step->operation == OP_PUSH
                ? undoing->operation == OP_POP && x86_is_register(&undoing->to, step->to.base)
                : changes_stack_by(undoing, OP_ADD) && undoing->from.value == step->from.value;
        if (!undone || ++at == code->count)
            return false;
    }
    return code->items[at].operation == OP_RETURN;
}

/* An unwinder takes the rules of the byte before a return address. They are those of the whole
 * frame if that instruction leads on to the next. Being no call, it makes no such address itself.
 */
static bool is_plain_step(const struct x86_instruction *instruction)
{
    enum x86_operation operation = instruction->operation;
    return operation == OP_MOVE || operation == OP_LEA || operation == OP_XOR ||
           operation == OP_BRANCH;
}

static bool lends_frame(const struct instructions *code, uint64_t locals,
                        struct borrowed_frame *frame)
{
    unsigned links = 0;
    *frame = (struct borrowed_frame){0};
    size_t body = read_prologue(code, frame, &links);
    uint64_t reserved = body ? code->items[body - 1].from.value : 0;
    if (reserved < locals || reserved > LOCALS_LIMIT || frame->bytes % 16 != 8)
        return false;
    for (size_t i = body; i < code->count; i++) {
        const struct x86_instruction *instruction = &code->items[i];
        /* With only epilogues moving the stack, the frame is the same at every call. */
        if (moves_stack(instruction) && instruction->operation != OP_POP &&
            !(changes_stack_by(instruction, OP_ADD) && instruction->from.value == reserved))
            return false;
        if (!is_plain_step(instruction - 1))
            continue;
        if (is_epilogue(code, i, frame))
            frame->epilogue = instruction->address;
        if (instruction->operation == OP_CALL && instruction->to.kind == OPERAND_REGISTER &&
            links & REGISTER_BIT(instruction->to.base)) {
            frame->link = instruction->to.base;
            frame->return_address = instruction->address;
        }
    }
    return frame->epilogue && frame->return_address;
}

/* ff d3 to ff d7 call rbx to rdi, and with a prefix r11 to r15. */
static bool may_call_saved_register(const uint8_t *bytes)
{
    return bytes[0] == 0xff && bytes[1] >= 0xd3 && bytes[1] <= 0xd7;
}

static struct error *search_segment(struct borrowed_frame *frame, const struct image *image,
                                    struct range range, uint64_t locals, bool *found)
{
    AUTO(vec_deinit) struct instructions code = {0};
    uint64_t size = range.end - range.start;
    const uint8_t *bytes = image_bytes(image, range.start, size);
    for (uint64_t at = 0; bytes && at + 1 < size && !*found; at++) {
        struct range function;
        bool whole;
        if (!may_call_saved_register(bytes + at) ||
            !image_function(image, range.start + at, &function))
            continue;
        at = function.end - range.start - 1;
        if (function.end - function.start > FUNCTION_BYTES_LIMIT ||
            image_function_has_handlers(image, function.start))
            continue;
        code.count = 0;
        TRY(code_decode(image, function, &code, &whole));
        *found = whole && lends_frame(&code, locals, frame);
    }
    return NULL;
}

struct error *borrowed_frame_find(struct borrowed_frame *frame, const struct image *image,
                                  uint64_t locals)
{
    bool found = false;
    VEC_EACH (segment, &image->segments)
        if (segment->executable && !segment->writable)
            TRY(search_segment(frame, image, segment->range, locals, &found));
    return found ? NULL
                 : error_new("its calls cannot be traced safely: no function in this build of Ruby "
                             "has a stack frame that lets exceptions unwind through a wrapper. A "
                             "plain profile works");
}
