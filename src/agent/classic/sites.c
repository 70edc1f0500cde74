/* The caches of what the reader has been told, and of the names of classes. */
#include "agent.h"

/* Searching the constants for a class's name can take long, so it has a budget, which grows with
 * the work that Ruby does. */
#define SEARCH_CREDIT (1 << 20)
#define STEPS_A_BIRTH 8

#define HASH_FACTOR 0x9e3779b97f4a7c15

static size_t read_own(const struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    (void)memory;
    if (size == sizeof(uint64_t))
        *(uint64_t *)buffer = WORD(address);
    else
        copy_bytes(buffer, &AT(char, address), size);
    return size;
}

void earn_search_steps(void)
{
    if (gate.search_debt > 0)
        gate.search_debt -= STEPS_A_BIRTH;
}

static const struct classic_class *find_class(struct classic_reader *reader, uint64_t class_object)
{
    struct classic_class *entry = &gate.classes[class_object / CLASSIC_SLOT % CLASSIC_CLASS_CACHE];
    if (entry->class_object != class_object || entry->expiry != gate.gcs + 1) {
        reader->steps = SEARCH_CREDIT - gate.search_debt;
        entry->is_named = classic_name_class(reader, class_object, &entry->name);
        gate.search_debt = SEARCH_CREDIT - (reader->steps > 0 ? reader->steps : 0);
        entry->class_object = class_object;
        entry->expiry = gate.gcs + 1;
    }
    return entry;
}

static bool define(struct ring_header *ring, const struct classic_site *site, uint64_t id)
{
    struct memory memory = {read_own};
    struct classic_reader reader = {&memory, &config.at.naming, 0};
    const struct classic_class *class_entry = find_class(&reader, site->class_object);
    gate.file_name.length = 0;
    classic_append(&reader, site->file, &gate.file_name);

    struct ring_definition definition = {.line = site->line,
                                         .id = (uint16_t)id,
                                         .flags = class_entry->is_named ? 0 : RING_IS_ANONYMOUS,
                                         .type = (uint16_t)site->type,
                                         .slot_size = CLASSIC_SLOT};
    struct text texts[RING_TEXTS] = {
        [RING_FILE] = {gate.file_name.bytes, gate.file_name.length},
        [RING_CLASS] = {class_entry->name.bytes, class_entry->name.length},
    };
    return put_definition(MAIN_LANE, ring, &definition, texts);
}

static bool is_same(const struct classic_site *left, const struct classic_site *right)
{
    return left->file == right->file && left->class_object == right->class_object &&
           left->line == right->line && left->type == right->type && left->expiry == right->expiry;
}

bool find_site(struct ring_header *ring, struct classic_newborn newborn, uint64_t *id)
{
    const uint64_t *slot = &WORD(newborn.object);
    struct classic_site site = {newborn.file, classic_class_in(slot), (uint32_t)newborn.line,
                                slot[0] & CLASSIC_TYPE_MASK, gate.gcs + 1};
    uint64_t hash = (site.file + (newborn.line << 6 | site.type)) * HASH_FACTOR + site.class_object;
    *id = (hash * HASH_FACTOR >> 32) % RING_ID_LIMIT;
    if (is_same(&gate.sites[*id], &site))
        return true;
    if (gate.sites[*id].expiry == site.expiry)
        *id ^= 1;
    if (is_same(&gate.sites[*id], &site))
        return true;
    if (!define(ring, &site, *id))
        return false;
    gate.sites[*id] = site;
    return true;
}
