/* The live blocks, by address. A zeroed table is empty. */
#pragma once

#include "accounts.h"

struct block {
    uint64_t address; /* 0 in an empty bucket */
    uint64_t size;
    struct live_entry entry;
};

struct block_table {
    struct block *buckets;
    size_t capacity, count;
};

/* The bucket where the search for an address starts. */
static inline size_t block_home(const struct block_table *table, uint64_t address)
{
    return address * UINT64_C(0x9e3779b97f4a7c15) >> 28 & (table->capacity - 1);
}

void block_table_deinit(struct block_table *table);
/* The table must not have its address. */
MUST_CHECK struct error *block_table_add(struct block_table *table, struct block block);
/* Removes a block; false if the table does not have it. */
bool block_table_take(struct block_table *table, uint64_t address, struct block *block);
