#include "library.h"
#include "memattach/base/scope.h"
#include "memattach/tracee/remote.h"

#define THUNK_ALIGNMENT 16

/* Only up to the first code: the dynamic linker maps segments in order, and may not be done yet. */
static struct error *find_slack(struct library *library)
{
    VEC_EACH (segment, &library->image.segments) {
        if (segment->writable)
            break;
        struct range slack = {ROUND_UP(segment->range.end, sizeof(uint64_t)),
                              ROUND_UP(segment->range.end, PAGE_BYTES)};
        slack.end -= segment->executable ? REMOTE_STUB_SIZE : 0;
        VEC_EACH (other, &library->image.segments)
            if (other > segment)
                slack.end = MIN(slack.end, other->range.start / PAGE_BYTES * PAGE_BYTES);
        TRY(VEC_PUSH(&library->slack, slack));
        if (segment->executable)
            break;
    }
    return NULL;
}

struct error *library_init(struct library *library, struct injection *injection,
                           const struct memory *memory, uint64_t start)
{
    library->injection = injection;
    TRY(image_init(&library->image, memory, start));
    TRY(image_load_symbols(&library->image));
    return find_slack(library);
}

void library_deinit(struct library *library)
{
    image_deinit(&library->image);
    vec_deinit(&library->slack);
}

struct x86_code library_spare_code(const struct library *library)
{
    const struct injection *injection = library->injection;
    struct x86_code code = {injection->code, injection->code_used,
                            injection->journal.header.code_size, journal_code(&injection->journal),
                            false};
    x86_emit_alignment(&code, THUNK_ALIGNMENT);
    return code;
}

bool library_keep_code(struct library *library, const struct x86_code *code)
{
    if (!code->failed)
        library->injection->code_used = code->size;
    return !code->failed;
}

static bool is_taken(const struct journal *journal, uint64_t cell)
{
    VEC_EACH (entry, &journal->entries)
        if (entry->kind == ENTRY_POINTER && entry->address == cell)
            return true;
    return false;
}

struct error *library_add_cell(struct library *library, uint64_t target, uint64_t *cell)
{
    struct journal *journal = &library->injection->journal;
    struct x86_code code = library_spare_code(library);
    struct range image = library->image.range;
    *cell = x86_here(&code);
    if (x86_reaches(image.start, *cell) && x86_reaches(image.end, *cell)) {
        x86_emit_bytes(&code, &target, sizeof(target));
        *cell = library_keep_code(library, &code) ? *cell : 0;
        return NULL;
    }

    VEC_EACH (slack, &library->slack) {
        while (slack->start + sizeof(target) <= slack->end) {
            uint64_t original;
            *cell = slack->start;
            slack->start += sizeof(target);
            if (!is_taken(journal, *cell) && memory_word(library->image.memory, *cell, &original))
                return journal_add_patch(journal, ENTRY_POINTER, *cell, &original, &target,
                                         sizeof(target));
        }
    }
    *cell = 0;
    return NULL;
}
