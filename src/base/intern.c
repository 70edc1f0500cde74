#include "memattach/base/intern.h"
#include "memattach/base/scope.h"

#include <string.h>

struct intern_entry {
    uint32_t hash, size;
    char key[];
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t intern_hash(const void *key, size_t size)
{
    const char *bytes = key;
    /* Seeded by ASLR, so that a file cannot be made of keys that collide. */
    uint64_t hash = mix((uintptr_t)&mix, size), word;
    for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
        memcpy(&word, bytes, sizeof(word));
        hash = mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | (uint8_t)bytes[size - 1];
    return mix(hash, word);
}

static uint32_t *find_slot(const struct intern_table *table, const void *key, size_t size,
                           uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct intern_entry *entry = table->entries.items[*slot - 1];
        if (entry->hash == hash && entry->size == size && (!size || !memcmp(entry->key, key, size)))
            return slot;
    }
}

static struct error *reserve_entry(struct intern_table *table)
{
    if (table->entries.count * 2 >= table->slot_count) {
        size_t slot_count = MAX(64, table->slot_count * 2);
        uint32_t *slots = calloc(slot_count, sizeof(*slots));
        if (!slots)
            return error_no_memory();
        free(table->slots);
        table->slots = slots;
        table->slot_count = slot_count;
        for (uint32_t id = 0; id < table->entries.count; id++) {
            const struct intern_entry *entry = table->entries.items[id];
            *find_slot(table, entry->key, entry->size, entry->hash) = id + 1;
        }
    }
    return VEC_RESERVE(&table->entries, table->entries.count + 1);
}

struct error *intern(struct intern_table *table, const void *key, size_t size, uint32_t *id)
{
    if (size >= UINT32_MAX || table->entries.count >= INT32_MAX)
        return error_no_memory();
    TRY(reserve_entry(table));
    uint32_t hash = (uint32_t)intern_hash(key, size);
    uint32_t *slot = find_slot(table, key, size, hash);
    if (!*slot) {
        struct intern_entry *entry = malloc(sizeof(*entry) + size + 1);
        if (!entry)
            return error_no_memory();
        entry->hash = hash;
        entry->size = (uint32_t)size;
        if (size)
            memcpy(entry->key, key, size);
        entry->key[size] = '\0';
        table->entries.items[table->entries.count++] = entry;
        table->bytes += size;
        *slot = (uint32_t)table->entries.count;
    }
    *id = *slot - 1;
    return NULL;
}

struct error *intern_string(struct intern_table *table, const char *string, const char **copy)
{
    uint32_t id = 0;
    TRY(intern(table, string, strlen(string), &id));
    *copy = intern_key(table, id);
    return NULL;
}

bool intern_find(const struct intern_table *table, const void *key, size_t size, uint32_t *id)
{
    uint32_t slot =
        table->slots ? *find_slot(table, key, size, (uint32_t)intern_hash(key, size)) : 0;
    *id = slot - 1;
    return slot != 0;
}

const void *intern_key(const struct intern_table *table, uint32_t id)
{
    return table->entries.items[id]->key;
}

size_t intern_key_size(const struct intern_table *table, uint32_t id)
{
    return table->entries.items[id]->size;
}

void intern_deinit(struct intern_table *table)
{
    VEC_EACH (entry, &table->entries)
        free(*entry);
    vec_deinit(&table->entries);
    free(table->slots);
    *table = (struct intern_table){0};
}
