/* Finds the calls and jumps through a library's slots, and points them at thunks.
 *
 * The PLT has no reliable function bounds to decode from. But six bytes must match here, four of
 * them a displacement that differs for each place, so a false match is a chance of 1 in 2^47. */
#include "library.h"
#include "memattach/base/scope.h"

#include <string.h>

#define CALL_BYTES 6
#define CHUNK_BYTES 0x10000
#define INDEX_LOAD_BYTES 6

enum {
    INDIRECT = 0xff,
    CALL_BY_RIP = 0x15,
    JUMP_BY_RIP = 0x25,
};

struct slot {
    uint64_t address, wrapper;
    uint64_t thunk, cell; /* made at its first call: the code, and the word pointing to it */
    bool tried;           /* to make the thunk and the cell */
    bool missed;          /* some call through it has no hook */
};

struct scan {
    struct library *library;
    struct VEC(struct slot) slots; /* in order of address */
    size_t calls, missed_slots;
};

/* mold's PLT has `mov r11d, index` before its jump, and lazy binding needs that. */
static bool passes_index(const struct image *image, uint64_t site, uint8_t *load)
{
    return memory_read(image->memory, site - INDEX_LOAD_BYTES, load, INDEX_LOAD_BYTES) &&
           load[0] == 0x41 && load[1] == 0xbb && !load[5];
}

static struct error *add_thunk(struct library *library, struct slot *slot, uint64_t site)
{
    struct x86_code code = library_spare_code(library);
    uint64_t start = x86_here(&code), thunk = start;
    uint8_t load[INDEX_LOAD_BYTES];
    if (passes_index(&library->image, site, load)) {
        x86_emit_bytes(&code, load, sizeof(load));
        x86_emit_load_far(&code, R10, slot->address);
        x86_emit_jump_to_register(&code, R10);
        thunk = x86_here(&code);
        x86_emit_load_address(&code, R11, start);
    } else {
        x86_emit_load_far(&code, R11, slot->address);
    }
    x86_emit_jump(&code, slot->wrapper);
    slot->thunk = succeeded(area_keep(library->area, &code)) ? thunk : 0;
    return slot->thunk ? library_add_cell(library, thunk, NULL, &slot->cell) : NULL;
}

static struct error *hook_call(struct scan *scan, struct slot *slot, uint64_t site,
                               int32_t original)
{
    struct journal *journal = scan->library->area.journal;
    struct slot_use use = {site + CALL_BYTES - sizeof(original), original};
    bool has_capacity = journal->entries.count + 3 <= JOURNAL_CAPACITY;
    if (has_capacity && !slot->tried) {
        slot->tried = true;
        TRY(add_thunk(scan->library, slot, site));
    }
    /* A displacement that lies across two pages needs a cell of its own, at an address for which
     * the bytes on one of them stay the same. */
    uint64_t cell = slot->cell;
    int32_t replacement;
    if (has_capacity && cell && !slot_use_can_read(use, cell, &replacement))
        TRY(library_add_cell(scan->library, slot->thunk, &use, &cell));
    if (!has_capacity || !cell || !slot_use_can_read(use, cell, &replacement)) {
        scan->missed_slots += !slot->missed;
        slot->missed = true;
        return NULL;
    }
    scan->calls++;
    return journal_add_patch(journal, ENTRY_LIBRARY_CALL, use.address, &original, &replacement,
                             sizeof(original));
}

static int compare_slots(const void *left, const void *right)
{
    return COMPARE(((const struct slot *)left)->address, ((const struct slot *)right)->address);
}

static struct error *scan_chunk(struct scan *scan, const uint8_t *bytes, size_t size,
                                uint64_t address)
{
    const uint8_t *end = bytes + size - (CALL_BYTES - 1);
    for (const uint8_t *at = bytes; (at = memchr(at, INDIRECT, (size_t)(end - at))); at++) {
        if (at[1] != CALL_BY_RIP && at[1] != JUMP_BY_RIP)
            continue;
        int32_t displacement;
        memcpy(&displacement, at + 2, sizeof(displacement));
        uint64_t site = address + (uint64_t)(at - bytes);
        struct slot key = {.address = site + CALL_BYTES + (uint64_t)displacement};
        struct slot *slot = VEC_FIND(&scan->slots, &key, compare_slots);
        if (slot)
            TRY(hook_call(scan, slot, site, displacement));
    }
    return NULL;
}

/* In pieces, as a library can have 100 MB of code. */
static struct error *scan_code(struct scan *scan, struct range code)
{
    static uint8_t bytes[CHUNK_BYTES + CALL_BYTES - 1];
    for (uint64_t at = code.start; at + CALL_BYTES <= code.end; at += CHUNK_BYTES) {
        size_t size = MIN(sizeof(bytes), code.end - at);
        if (!memory_read(scan->library->image.memory, at, bytes, size))
            return error_of(ERROR_AGAIN, "a library was unloaded while memattach was reading it");
        TRY(scan_chunk(scan, bytes, size, at));
    }
    return NULL;
}

struct error *library_hook_slots(struct library *library, const struct slot_hooks *hooks,
                                 size_t *calls, size_t *missed)
{
    struct scan scan = {.library = library};
    struct error *error = NULL;
    VEC_EACH (hook, hooks)
        error_keep_first(&error, VEC_PUSH(&scan.slots, (struct slot){.address = hook->slot,
                                                                     .wrapper = hook->wrapper}));
    VEC_EACH (segment, &library->image.segments)
        if (!error && scan.slots.count && segment->executable && !segment->writable)
            error = scan_code(&scan, segment->range);
    *calls += scan.calls;
    *missed += scan.missed_slots;
    vec_deinit(&scan.slots);
    return error;
}
