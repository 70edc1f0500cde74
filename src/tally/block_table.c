/* Linear probing, with no tombstones. */
#include "block_table.h"

#include <stdlib.h>

#define LEAST_CAPACITY 1024
#define SPARSE_FACTOR 16
#define SHRINK_FROM (1 << 18)

static void put(struct block_table *table, struct block block)
{
    size_t at = block_home(table, block.address);
    while (table->places[at].address)
        at = (at + 1) & (table->capacity - 1);
    table->places[at] = block;
    table->count++;
}

static struct error *resize(struct block_table *table, size_t capacity)
{
    struct block_table resized = {calloc(capacity, sizeof(struct block)), capacity, 0};
    if (!resized.places)
        return error_no_memory();
    for (size_t i = 0; i < table->capacity; i++)
        if (table->places[i].address)
            put(&resized, table->places[i]);
    free(table->places);
    *table = resized;
    return NULL;
}

void block_table_deinit(struct block_table *table)
{
    free(table->places);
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
    struct block *places = table->places;
    size_t mask = table->capacity - 1, hole = block_home(table, address);
    for (; places[hole].address != address; hole = (hole + 1) & mask)
        if (!places[hole].address)
            return false;
    *block = places[hole];
    table->count--;
    for (size_t at = (hole + 1) & mask; places[at].address; at = (at + 1) & mask) {
        if (((at - block_home(table, places[at].address)) & mask) >= ((at - hole) & mask)) {
            places[hole] = places[at];
            hole = at;
        }
    }
    places[hole].address = 0;
    return true;
}
