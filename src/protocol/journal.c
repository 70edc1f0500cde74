#include "memattach/protocol/journal.h"

#include <linux/futex.h>
#include <string.h>

#define REGION_LIMIT (UINT64_C(1) << 30)

static bool is_region_size(uint64_t size)
{
    return size && size <= REGION_LIMIT && size % PAGE_BYTES == 0;
}

static bool is_sound(const struct journal_header *header, uint64_t start)
{
    return header->start == start && header->entry_count <= JOURNAL_CAPACITY && header->cookie &&
           header->busy_mark && is_region_size(header->code_size) &&
           is_region_size(header->data_size) && is_region_size(header->shared_size);
}

struct error *journal_read(struct journal *journal, const struct memory *memory, uint64_t start)
{
    struct journal_header *header = &journal->header;
    journal->entries.count = 0;
    if (!memory_read(memory, start, header, sizeof(*header)))
        return error_of(ERROR_AGAIN, "the journal at %#lx cannot be read", start);
    bool marked = !memcmp(header->magic, JOURNAL_MAGIC, sizeof(header->magic));
    if (marked && header->version > JOURNAL_VERSION)
        return error_new("it was patched by a newer memattach (journal version %u). Detach with "
                         "that one",
                         header->version);

    bool sound = marked && header->version && is_sound(header, start);
    if (sound && header->entry_count) {
        TRY(VEC_RESERVE(&journal->entries, (size_t)header->entry_count));
        sound = memory_read(memory, start + sizeof(*header), journal->entries.items,
                            header->entry_count * sizeof(struct journal_entry));
        journal->entries.count = sound ? header->entry_count : 0;
    }
    VEC_EACH (entry, &journal->entries)
        sound &= entry->kind >= ENTRY_DISPLACEMENT && entry->kind < ENTRY_KIND_END && entry->size &&
                 entry->size <= sizeof(entry->original);
    if (!sound)
        return error_new("the journal at %#lx is damaged, so only a restart of the process can "
                         "remove what memattach put there",
                         start);
    return NULL;
}

void journal_deinit(struct journal *journal)
{
    vec_deinit(&journal->entries);
}

bool journal_is_in(const struct journal *journal, const struct memory *memory)
{
    struct journal_header found;
    return memory_read(memory, journal->header.start, &found, sizeof(found)) &&
           !memcmp(found.magic, JOURNAL_MAGIC, sizeof(found.magic)) &&
           found.cookie == journal->header.cookie;
}

int journal_owner(const struct journal *journal, const struct memory *memory)
{
    struct shared_header shared;
    bool alive = memory_read(memory, journal->header.shared, &shared,
                             offsetof(struct shared_header, yields)) &&
                 shared.cookie == journal->header.cookie && !(shared.owner & FUTEX_OWNER_DIED);
    return alive ? (int)(shared.owner & FUTEX_TID_MASK) : 0;
}

static struct error *add(struct journal *journal, struct journal_entry entry)
{
    if (journal->entries.count == JOURNAL_CAPACITY)
        return error_new("it needs more than %zu patches", JOURNAL_CAPACITY);
    TRY(VEC_PUSH(&journal->entries, entry));
    journal->header.entry_count = (uint32_t)journal->entries.count;
    return NULL;
}

struct error *journal_add_patch(struct journal *journal, enum entry_kind kind, uint64_t address,
                                const void *original, const void *replacement, size_t size)
{
    struct journal_entry entry = {.address = address, .kind = kind, .size = (uint32_t)size};
    if (!changes_one_page(address, original, replacement, size))
        return error_new("the instruction to patch at %#lx lies across two pages, where the death "
                         "of memattach could leave it half written. Any other build of this Ruby "
                         "is likely to work",
                         address);
    VEC_EACH (other, &journal->entries)
        if (address < other->address + other->size && other->address < address + size &&
            !(entry_may_vanish(other) && entry_may_vanish(&entry)))
            return error_new("two of its hook sites overlap at %#lx", address);
    memcpy(entry.original, original, size);
    memcpy(entry.replacement, replacement, size);
    return add(journal, entry);
}

struct error *journal_add_wrapper(struct journal *journal, uint64_t return_address,
                                  uint64_t epilogue, uint8_t cookie_gap)
{
    struct journal_entry entry = {
        return_address, ENTRY_WRAPPER_RETURN, sizeof(epilogue), {0}, {cookie_gap}};
    memcpy(entry.original, &epilogue, sizeof(epilogue));
    return add(journal, entry);
}
