/* Linear probing, with no tombstones. */
#include "block_table.h"

#include <stdlib.h>

#define LEAST_CAPACITY 1024
#define SPARSE_FACTOR 16
#define SHRINK_FROM (1 << 18)

static void put(struct block_table *table, struct block block)
{
    size_t at = block_home(table, block.address);
    while (table->buckets[at].address)
        at = (at + 1) & (table->capacity - 1);
    table->buckets[at] = block;
    table->count++;
}

static struct error *resize(struct block_table *table, size_t capacity)
{
    struct block_table resized = {calloc(capacity, sizeof(struct block)), capacity, 0};
    if (!resized.buckets)
        return error_no_memory();
    for (size_t i = 0; i < table->capacity; i++)
        if (table->buckets[i].address)
            put(&resized, table->buckets[i]);
    free(table->buckets);
    *table = resized;
    return NULL;
}

void block_table_deinit(struct block_table *table)
{
    free(table->buckets);
    *table = (struct block_table){0};
}

struct error *block_table_add(struct block_table *table, struct block block)
{
    /* A small table is kept sparse, as each further probe is a mispredicted branch. */
    if (table->count * (table->capacity < SHRINK_FROM ? 8 : 3) >= table->capacity * 2)
        TRY(resize(table, table->capacity ? table->capacity * 2 : LEAST_CAPACITY));
    else if (table->capacity > SHRINK_FROM && table->count * SPARSE_FACTOR < table->capacity)
        TRY(resize(table, table->capacity / 2));
    put(table, block);
    return NULL;
}

bool block_table_take(struct block_table *table, uint64_t address, struct block *block)
{
    if (!table->count || !address)
        return false;
    struct block *buckets = table->buckets;
    size_t mask = table->capacity - 1, hole = block_home(table, address);
    for (; buckets[hole].address != address; hole = (hole + 1) & mask)
        if (!buckets[hole].address)
            return false;
    *block = buckets[hole];
    table->count--;
    for (size_t at = (hole + 1) & mask; buckets[at].address; at = (at + 1) & mask) {
        if (((at - block_home(table, buckets[at].address)) & mask) >= ((at - hole) & mask)) {
            buckets[hole] = buckets[at];
            hole = at;
        }
    }
    buckets[hole].address = 0;
    return true;
}
