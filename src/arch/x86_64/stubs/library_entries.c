/* Hooks a function by replacing its first instructions with a jump. What the wrapper then calls is
 * a copy of those, which goes on in the original. */
#include "../../common/flow.h"
#include "library.h"
#include "memattach/arch/remote_code.h"
#include "memattach/base/scope.h"

#define FAR_JUMP_SIZE 6
#define FUNCTION_ALIGNMENT 16

/* The bytes after a function's last instruction are its own up to the next one's start. That one
 * may have neither an unwind entry nor a symbol, as in musl, so only filler up to an aligned
 * address will do. */
static bool is_padding(const struct image *image, struct range range)
{
    uint64_t end = ROUND_UP(range.start, FUNCTION_ALIGNMENT);
    struct x86_instruction filler;
    struct range function;
    for (uint64_t at = range.start; at < end; at = x86_end(&filler)) {
        const uint8_t *bytes = image_bytes(image, at, end - at);
        if (!bytes || image_function(image, at, &function) ||
            !x86_decode(bytes, end - at, at, &filler) ||
            (filler.operation != OP_NOP && bytes[0] != *breakpoint))
            return false;
    }
    return range.end <= end;
}

/* How many instructions from `first` a patch of `size` bytes covers; 0 if they cannot be moved. */
static size_t count_to_move(const struct flow *flow, uint32_t first, size_t size)
{
    const struct x86_instruction *code = flow->code.items;
    if (!flow->whole || first >= flow->code.count || !is_on_one_page(code[first].address, size))
        return 0;
    for (size_t i = first; i < flow->code.count; i++) {
        if (!code[i].movable || flow->nodes[i].joined)
            return 0;
        struct range rest = {x86_end(&code[i]), code[first].address + size};
        if (rest.start >= rest.end)
            return i + 1 - first;
        if (flow->nodes[i].next == FLOW_NONE)
            return code[i].operation == OP_JUMP && is_padding(flow->image, rest) ? i + 1 - first
                                                                                 : 0;
    }
    return 0;
}

/* If the function begins by branching on a null argument, the node that the other calls go on to.
 * They come there with the registers and the stack of the entry. Otherwise 0. */
static uint32_t after_null_test(const struct flow *flow)
{
    const struct x86_instruction *code = flow->code.items;
    uint32_t test = flow->code.count && code->operation == OP_NOP; /* endbr64 */
    if (test + 2 >= flow->code.count)
        return 0;
    bool is_test = code[test].operation == OP_TEST && x86_is_register(&code[test].to, RDI) &&
                   x86_is_register(&code[test].from, RDI) && code[test].to.size == 8;
    bool is_branch = code[test + 1].operation == OP_BRANCH && code[test + 1].condition == IF_ZERO;
    for (uint32_t i = 0; i < test + 2; i++)
        if (flow->nodes[i].joined)
            return 0;
    return is_test && is_branch && !flow_needs_flags(flow, test + 2) ? test + 2 : 0;
}

static void emit_callee(struct x86_code *code, const struct x86_instruction *moved, size_t count)
{
    for (size_t i = 0; i < count; i++)
        x86_emit_moved_far(code, &moved[i]);
    x86_emit_jump_far(code, x86_end(&moved[count - 1]));
}

/* Gives the thunk's address. */
static uint64_t emit_thunk(struct x86_code *code, const struct x86_instruction *moved, size_t count,
                           uint64_t wrapper)
{
    uint64_t callee = x86_here(code);
    emit_callee(code, moved, count);
    uint64_t thunk = x86_here(code);
    x86_emit_load_address(code, R11, callee);
    x86_emit_jump(code, wrapper);
    return thunk;
}

static uint64_t emit_filter(struct x86_code *code, const struct x86_instruction *moved,
                            size_t count, const struct objects_template *filter)
{
    x86_emit_alignment(code, STUB_ALIGNMENT);
    uint64_t thunk = x86_here(code);
    emit_template_part(code, filter, filter->start, filter->done);
    size_t gap = code->size;
    emit_callee(code, moved, count);
    emit_template_end(code, filter, gap);
    return thunk;
}

struct error *library_hook_entry(struct library *library, const struct function_hook *hook,
                                 bool *hooked)
{
    const struct image *image = &library->image;
    struct x86_code code = library_spare_code(library);
    struct range function;
    *hooked = false;
    if (!image_function(image, hook->entry, &function) || function.start != hook->entry)
        return NULL;
    bool near = x86_reaches(function.start, code.address + code.capacity) &&
                x86_reaches(function.start, code.address) &&
                x86_reaches(function.end, code.address);
    size_t size = near ? X86_JUMP_SIZE : FAR_JUMP_SIZE;

    AUTO(flow_deinit) struct flow flow = {0};
    TRY(flow_init(&flow, image, function));
    uint32_t first = hook->ignores_null ? after_null_test(&flow) : 0;
    first = count_to_move(&flow, first, size) ? first : 0;
    size_t count = count_to_move(&flow, first, size);
    if (!count)
        return NULL;
    const struct x86_instruction *moved = &flow.code.items[first];
    const uint8_t *original = image_bytes(image, moved->address, size);
    if (!original)
        return NULL;
    uint64_t cell = 0, thunk = hook->filter.end ? emit_filter(&code, moved, count, &hook->filter)
                                                : emit_thunk(&code, moved, count, hook->wrapper);
    if (!succeeded(area_keep(library->area, &code)))
        return NULL;

    struct x86_code patch = {.bytes = (uint8_t[8]){0}, .capacity = size, .address = moved->address};
    if (near) {
        x86_emit_jump(&patch, thunk);
    } else {
        TRY(library_add_cell(library, thunk, NULL, &cell));
        x86_emit_jump_through(&patch, cell);
    }
    *hooked = !patch.failed && (near || cell);
    return *hooked ? journal_add_patch(library->area.journal, ENTRY_PROLOGUE, moved->address,
                                       original, patch.bytes, size)
                   : NULL;
}
