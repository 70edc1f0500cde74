#include "library.h"

#define THUNK_ALIGNMENT 16

struct x86_code library_spare_code(const struct library *library)
{
    struct x86_code code = area_code(library->area);
    x86_emit_alignment(&code, THUNK_ALIGNMENT);
    return code;
}

static bool is_taken(const struct journal *journal, uint64_t cell)
{
    VEC_EACH (entry, &journal->entries)
        if (entry->kind == ENTRY_POINTER && entry->address == cell)
            return true;
    return false;
}

bool slot_use_can_read(struct slot_use use, uint64_t cell, int32_t *replacement)
{
    uint64_t end = use.address + sizeof(use.original);
    *replacement = (int32_t)(cell - end);
    return x86_reaches(end, cell) &&
           changes_one_page(use.address, &use.original, replacement, sizeof(use.original));
}

static bool suits(const struct slot_use *use, uint64_t cell)
{
    int32_t replacement;
    return !use || slot_use_can_read(*use, cell, &replacement);
}

/* 0 if our code is too far away, or has no such place. */
static uint64_t add_own_cell(struct library *library, uint64_t target, const struct slot_use *use)
{
    struct x86_code code = library_spare_code(library);
    struct range image = library->image.range;
    while (code.size < code.capacity && !suits(use, x86_here(&code)))
        code.size += sizeof(target);
    uint64_t cell = x86_here(&code);
    x86_emit_bytes(&code, &target, sizeof(target));
    bool is_near = x86_reaches(image.start, cell) && x86_reaches(image.end, cell);
    return is_near && succeeded(area_keep(library->area, &code)) ? cell : 0;
}

static struct error *add_slack_cell(struct library *library, uint64_t target,
                                    const struct slot_use *use, uint64_t *cell)
{
    struct journal *journal = library->area.journal;
    uint64_t original;
    VEC_EACH (slack, &library->slack)
        for (*cell = slack->start; *cell + sizeof(target) <= slack->end; *cell += sizeof(target))
            if (suits(use, *cell) && !is_taken(journal, *cell) &&
                memory_word(library->image.memory, *cell, &original))
                return journal_add_patch(journal, ENTRY_POINTER, *cell, &original, &target,
                                         sizeof(target));
    *cell = 0;
    return NULL;
}

/* A cell for a particular use may waste much of our code on padding, so there the slack is first.
 */
struct error *library_add_cell(struct library *library, uint64_t target, const struct slot_use *use,
                               uint64_t *cell)
{
    *cell = use ? 0 : add_own_cell(library, target, NULL);
    if (!*cell)
        TRY(add_slack_cell(library, target, use, cell));
    if (!*cell && use)
        *cell = add_own_cell(library, target, use);
    return NULL;
}
