/* The live blocks, by address. A zeroed table is empty. */
#pragma once

#include "memattach/base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct block {
    uint64_t address; /* 0 in an empty place */
    uint64_t size;
    uint32_t owner, allocation; /* as in a live entry */
};

struct block_table {
    struct block *places;
    size_t capacity, count;
};

/* Where the search for it starts. */
static inline size_t block_home(const struct block_table *table, uint64_t address)
{
    return address * UINT64_C(0x9e3779b97f4a7c15) >> 28 & (table->capacity - 1);
}

void block_table_deinit(struct block_table *table);
/* Its address must not be there. */
MUST_CHECK struct error *block_table_add(struct block_table *table, struct block block);
/* False if it is not there. */
bool block_table_take(struct block_table *table, uint64_t address, struct block *block);
