/* From 3.4 the GC marks finalizers itself, and leaves them out of the roots that it reports. Its
 * table of them is one of the st_tables that the objspace points to, known by its entries. */
#include "agent.h"

#define OBJSPACE_WORDS 128
#define HAS_FINALIZER 0x80 /* RUBY_FL_FINALIZE */
#define DELETED_HASH UINT64_MAX

/* include/ruby/st.h and st.c */
struct table {
    uint8_t entry_power, bin_power, size_index;
    uint32_t rebuilds;
    uint64_t type, count, bins, first, end, entries;
};

struct entry {
    uint64_t hash, key, value;
};

static void follow_if_finalizers(uint64_t address)
{
    const struct table *table = pointer_to(address);
    if (table->entry_power > 40 || table->end > UINT64_C(1) << table->entry_power ||
        table->first > table->end || table->count > table->end - table->first)
        return;
    const struct entry *entries = pointer_to(table->entries);
    const char *last = NULL;
    for (uint64_t i = table->first; i < table->end; i++) {
        if (entries[i].hash == DELETED_HASH)
            continue;
        if (!is_object(entries[i].key) || !(word_at(entries[i].key) & HAS_FINALIZER) ||
            type_of(entries[i].value) != TYPE_ARRAY)
            return;
        follow_root("finalizers", entries[i].value, &last);
    }
}

void follow_finalizers(void)
{
    uint64_t first = config.gc_flags & ~UINT64_C(7);
    for (uint64_t i = 0; config.layout.series >= 34 && i < OBJSPACE_WORDS; i++) {
        uint64_t word = word_at(first + i * 8);
        if (word > UINT16_MAX && !(word & 7) && !(word >> ADDRESS_BITS))
            attempt(follow_if_finalizers, word);
    }
}
