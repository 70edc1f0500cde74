/* Hooks a function by replacing its first instruction with a jump. What the wrapper then calls is a
 * copy of that, which goes on in the original.
 *
 * With BTI, a call through a pointer must land on the function's `bti c` or `paciasp`. So those
 * stay, and the next instruction is replaced. */
#include "../code/scan.h"
#include "library.h"

struct entry {
    struct a64_instruction replaced;
    uint32_t signing; /* the instruction that has signed x30 by then, or 0 */
};

/* Such a loop would count as a call each time. */
static bool loops_back_to(const struct image *image, struct range function, uint64_t address)
{
    for (uint64_t at = function.start; at < function.end; at += A64_BYTES) {
        struct a64_instruction each = code_instruction(image, at);
        if (each.operation != OP_CALL && each.target == address)
            return true;
    }
    return false;
}

static bool read_entry(const struct image *image, uint64_t address, struct entry *entry)
{
    struct range function;
    if (address % A64_BYTES || !image_function(image, address, &function) ||
        function.start != address || !image_bytes(image, address, function.end - address))
        return false;
    struct a64_instruction first = code_instruction(image, address);
    if (first.word == A64_PACIASP || first.word == A64_PACIBSP)
        entry->signing = first.word;
    address += first.operation == OP_LANDING_PAD ? A64_BYTES : 0;
    entry->replaced = code_instruction(image, address);
    return address < function.end && !loops_back_to(image, function, address);
}

static void emit_callee(struct a64_code *code, const struct entry *entry)
{
    if (entry->signing)
        a64_emit(code, entry->signing);
    a64_emit_moved(code, &entry->replaced);
    a64_emit_jump(code, entry->replaced.address + A64_BYTES);
}

/* Gives the thunk's address. */
static uint64_t emit_thunk(struct a64_code *code, const struct entry *entry, uint64_t callee,
                           uint64_t wrapper)
{
    uint64_t thunk = a64_here(code);
    if (entry->signing)
        a64_emit(code, entry->signing == A64_PACIASP ? A64_AUTIASP : A64_AUTIBSP);
    a64_emit_constant(code, CALLEE, callee);
    a64_emit_jump(code, wrapper);
    return thunk;
}

/* Both give what the entry is to jump to, or 0. */
static uint64_t write_near(struct library *library, const struct entry *entry, uint64_t wrapper)
{
    struct a64_code code = area_code(library->area);
    uint64_t callee = a64_here(&code);
    emit_callee(&code, entry);
    uint64_t thunk = emit_thunk(&code, entry, callee, wrapper);
    return succeeded(area_keep(library->area, &code)) ? thunk : 0;
}

/* Only a direct jump may enter the middle of a function, so the callee is in the veneer too. */
static struct error *write_far(struct library *library, const struct entry *entry, uint64_t wrapper,
                               uint64_t *target)
{
    uint8_t bytes[VENEER_BYTES_LIMIT];
    struct a64_code code = area_code(library->area), veneer = library_veneer_code(library, bytes);
    a64_emit_jump_far(&veneer, SCRATCH, a64_here(&code));
    emit_thunk(&code, entry, a64_here(&veneer), wrapper);
    a64_emit(&veneer, A64_BTI_C);
    emit_callee(&veneer, entry);
    if (veneer.failed || !succeeded(area_keep(library->area, &code)))
        return NULL;
    TRY(library_keep_veneer(library, &veneer));
    *target = veneer.failed ? 0 : veneer.address;
    return NULL;
}

struct error *library_hook_entry(struct library *library, const struct function_hook *hook,
                                 bool *hooked)
{
    struct journal *journal = library->area.journal;
    struct entry entry = {0};
    uint64_t target = 0, wrapper = hook->filter.end ? journal_code(journal) + hook->filter.start
                                                    : hook->wrapper;
    *hooked = false;
    if (!read_entry(&library->image, hook->entry, &entry))
        return NULL;
    if (library_is_near(library))
        target = write_near(library, &entry, wrapper);
    else
        TRY(write_far(library, &entry, wrapper, &target));
    *hooked = target && a64_reaches(entry.replaced.address, target);
    return *hooked ? add_branch(journal, ENTRY_JUMP, &entry.replaced, target) : NULL;
}
