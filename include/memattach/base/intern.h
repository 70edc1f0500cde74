/* Interning: gives each distinct byte string a dense id, from 0 up. A zeroed table is empty. */
#pragma once

#include "memattach/base/vec.h"

#include <stdbool.h>
#include <stdint.h>

struct intern_entry;

struct intern_table {
    struct VEC(struct intern_entry *) entries;
    uint32_t *slots; /* the id plus 1; 0 for an empty slot */
    size_t slot_count;
    size_t bytes; /* total size of the keys */
};

void intern_deinit(struct intern_table *table);

/* A new key gets the id that equals `entries.count` before the call. */
MUST_CHECK struct error *intern(struct intern_table *table, const void *key, size_t size,
                                uint32_t *id);
/* Like intern(), but returns the table's own copy, so that equal strings have equal pointers. */
MUST_CHECK struct error *intern_string(struct intern_table *table, const char *string,
                                       const char **copy);
bool intern_find(const struct intern_table *table, const void *key, size_t size, uint32_t *id);

/* The key is 8-byte aligned, is followed by a NUL, and lives as long as the table. */
const void *intern_key(const struct intern_table *table, uint32_t id);
size_t intern_key_size(const struct intern_table *table, uint32_t id);

/* The hash that the tables use. It differs from one run to the next. */
uint64_t intern_hash(const void *key, size_t size);
