/* The input is a mapping with our name. A journal that is accepted must be safe to act on. */
#include "../unit/memory_buffer.h"
#include "fuzz.h"
#include "memattach/protocol/journal.h"

#define START UINT64_C(0x10000000)

static void check_entries(const struct journal *journal)
{
    AUTO(journal_deinit) struct journal copy = {0};
    VEC_EACH (entry, &journal->entries) {
        REQUIRE(entry->kind >= ENTRY_DISPLACEMENT && entry->kind < ENTRY_KIND_END);
        REQUIRE(entry->size && entry->size <= sizeof(entry->original));
        accepted(journal_add_patch(&copy, entry->kind, entry->address, entry->original,
                                   entry->replacement, entry->size));
    }
    REQUIRE(copy.header.entry_count == copy.entries.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_buffer mapped = memory_buffer(START, data, size);
    AUTO(journal_deinit) struct journal journal = {0};
    if (!accepted(journal_read(&journal, &mapped.memory, START)))
        return 0;
    REQUIRE(journal.entries.count == journal.header.entry_count);
    REQUIRE(START < journal_code(&journal) && journal_code(&journal) < journal_data(&journal));
    REQUIRE(journal_data(&journal) < journal_end(&journal));
    REQUIRE(journal_end(&journal) % PAGE_BYTES == 0 && journal_end(&journal) - START < UINT32_MAX);
    REQUIRE(journal_is_in(&journal, &mapped.memory));
    REQUIRE(journal_owner(&journal, &mapped.memory) >= 0);
    check_entries(&journal);
    return 0;
}
