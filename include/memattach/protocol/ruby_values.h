/* Decodes Strings, Arrays and Hashes, for the agents and for memattach itself. Nothing here checks
 * a value's type or calls into Ruby. */
#pragma once

#include "memattach/protocol/ruby_abi.h"

#include <stddef.h>

/* Whether a VALUE is the address of a slot. */
static inline bool ruby_is_object(const struct ruby_layout *layout, uint64_t value)
{
    return !(value & IMMEDIATE_MASK) && value > layout->undefined;
}

/* The bytes of a String, or the items of an Array. */
struct ruby_contents {
    uint64_t address, length;
};

/* `slot` is the object itself in an agent, and a copy of it in memattach. */
static inline struct ruby_contents ruby_string_contents(const struct ruby_layout *layout,
                                                        uint64_t string, const uint64_t *slot)
{
    uint64_t length = slot[STRING_LENGTH / 8];
    if (slot[0] & STRING_NOT_EMBEDDED)
        return (struct ruby_contents){slot[STRING_POINTER / 8], length};
    if (layout->string_length_in_flags)
        length = slot[0] >> STRING_EMBEDDED_LENGTH_SHIFT & STRING_EMBEDDED_LENGTH_MASK;
    return (struct ruby_contents){string + layout->string_embedded_bytes, length};
}

static inline struct ruby_contents ruby_array_contents(const struct ruby_layout *layout,
                                                       uint64_t array, const uint64_t *slot)
{
    if (!(slot[0] & ARRAY_EMBEDDED))
        return (struct ruby_contents){slot[ARRAY_POINTER / 8], slot[ARRAY_LENGTH / 8]};
    return (struct ruby_contents){array + ARRAY_EMBEDDED_ITEMS,
                                  slot[0] >> ARRAY_EMBEDDED_LENGTH_SHIFT &
                                      layout->array_embedded_length_mask};
}

/* The rest follows the target's pointers, so only agents can use it. */

/* internal/hash.h. A small Hash has an ar_table, and a large one an st_table. */
enum {
    HASH_IS_LARGE = 0x8000,
    HASH_SMALL_BOUND_SHIFT = 20,
    HASH_SMALL_BOUND_MASK = 0xf,
    HASH_TABLE_POINTER = 16,
    HASH_LARGE_TABLE = 24, /* these two if hash_table_in_slot */
    HASH_SMALL_ENTRIES = 32,
};

/* include/ruby/st.h. An entry is a hash value, all ones once it is deleted, a key and a value. */
#define TABLE_ENTRY_WORDS 3
struct ruby_table {
    uint8_t entry_power, bin_power, size_index;
    uint32_t rebuilds;
    uint64_t type, count, bins, first, end;
    const uint64_t *entries;
};

/* A cursor for ruby_next_entry(). `left` counts deleted entries too. */
struct ruby_entries {
    const uint64_t *next;
    uint64_t left, entry_words;
    uint64_t key, value;
};

static inline const void *ruby_pointer(uint64_t address)
{
    return (const void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* `address` is that of an st_table, or 0. */
static inline struct ruby_entries ruby_table_entries(uint64_t address)
{
    const struct ruby_table *table = ruby_pointer(address);
    if (!table)
        return (struct ruby_entries){0};
    return (struct ruby_entries){.next = table->entries + table->first * TABLE_ENTRY_WORDS,
                                 .left = table->end - table->first,
                                 .entry_words = TABLE_ENTRY_WORDS};
}

static inline struct ruby_entries ruby_hash_entries(const struct ruby_layout *layout, uint64_t hash)
{
    const uint64_t *slot = ruby_pointer(hash);
    bool is_large = !layout->small_hash_entry_words || slot[0] & HASH_IS_LARGE;
    uint64_t table = layout->hash_table_in_slot
                         ? hash + (is_large ? HASH_LARGE_TABLE : HASH_SMALL_ENTRIES)
                         : slot[HASH_TABLE_POINTER / 8];
    if (is_large || !table)
        return ruby_table_entries(table);
    return (struct ruby_entries){.next = ruby_pointer(table),
                                 .left = slot[0] >> HASH_SMALL_BOUND_SHIFT & HASH_SMALL_BOUND_MASK,
                                 .entry_words = layout->small_hash_entry_words};
}

/* Sets `key` and `value`, or returns false at the end. Where entries have no hash value, a deleted
 * one is given too, with Qundef for both. */
static inline bool ruby_next_entry(struct ruby_entries *entries)
{
    while (entries->left) {
        const uint64_t *entry = entries->next;
        entries->left--;
        entries->next += entries->entry_words;
        if (entries->entry_words == TABLE_ENTRY_WORDS && entry[0] == UINT64_MAX)
            continue;
        entries->key = entries->next[-2];
        entries->value = entries->next[-1];
        return true;
    }
    return false;
}
