/* Where the GC leaves finalizers out of the roots that it reports, this finds its table of them:
 * one of the st_tables that the objspace points to, recognised by its entries. */
#include "agent.h"

#define OBJSPACE_WORDS 128
#define LARGEST_ENTRY_POWER 40

static bool looks_like_table(const struct ruby_table *table)
{
    return table->entry_power <= LARGEST_ENTRY_POWER &&
           table->end <= UINT64_C(1) << table->entry_power && table->first <= table->end &&
           table->count <= table->end - table->first;
}

static void follow_if_finalizers(uint64_t table)
{
    if (!looks_like_table(pointer_to(table)))
        return;
    const char *last = NULL;
    for (struct ruby_entries each = ruby_table_entries(table); ruby_next_entry(&each);) {
        if (!is_object(each.key) || !(word_at(each.key) & HAS_FINALIZER) ||
            type_of(each.value) != TYPE_ARRAY)
            return;
        follow_root("finalizers", each.value, &last);
    }
}

void follow_finalizers(void)
{
    uint64_t first = config.gc_flags & ~UINT64_C(7);
    for (uint64_t i = 0; config.layout.gc_hides_finalizers && i < OBJSPACE_WORDS; i++) {
        uint64_t word = word_at(first + i * 8);
        if (word > UINT16_MAX && !(word & 7) && !(word >> ADDRESS_BITS))
            attempt(follow_if_finalizers, word);
    }
}
