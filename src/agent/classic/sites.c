/* The caches of the sites that the reader knows, and of class names. */
#include "agent.h"

/* Searching the constants for a class's name can take long, so it has a budget, which grows with
 * the work that Ruby does. */
#define SEARCH_CREDIT (1 << 20)
#define STEPS_PER_ALLOCATION 8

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
    if (state.search_debt > 0)
        state.search_debt -= STEPS_PER_ALLOCATION;
}

static const struct classic_class *find_class(struct classic_reader *reader, uint64_t class_object)
{
    struct classic_class *entry = &state.classes[class_object / CLASSIC_SLOT % CLASSIC_CLASS_CACHE];
    if (entry->class_object != class_object || entry->expiry != state.gcs + 1) {
        reader->steps = SEARCH_CREDIT - state.search_debt;
        entry->is_named = classic_name_class(reader, class_object, &entry->name);
        state.search_debt = SEARCH_CREDIT - (reader->steps > 0 ? reader->steps : 0);
        entry->class_object = class_object;
        entry->expiry = state.gcs + 1;
    }
    return entry;
}

static bool define(struct ring_header *ring, const struct classic_site *site, uint64_t id)
{
    struct memory memory = {read_own};
    struct classic_reader reader = {&memory, &config.at.naming, 0};
    const struct classic_class *class_entry = find_class(&reader, site->class_object);
    state.file_name.length = 0;
    classic_append(&reader, site->file, &state.file_name);

    struct ring_definition definition = {.line = site->line,
                                         .id = (uint16_t)id,
                                         .flags = class_entry->is_named ? 0 : RING_IS_ANONYMOUS,
                                         .type = (uint16_t)site->type,
                                         .slot_size = CLASSIC_SLOT};
    struct text texts[RING_TEXTS] = {
        [RING_FILE] = {state.file_name.bytes, state.file_name.length},
        [RING_CLASS] = {class_entry->name.bytes, class_entry->name.length},
    };
    return put_definition(MAIN_LANE, ring, &definition, texts);
}

static bool is_same(const struct classic_site *left, const struct classic_site *right)
{
    return left->file == right->file && left->class_object == right->class_object &&
           left->line == right->line && left->type == right->type && left->expiry == right->expiry;
}

bool find_site(struct ring_header *ring, struct classic_new_object new_object, uint64_t *id)
{
    const uint64_t *slot = &WORD(new_object.object);
    struct classic_site site = {new_object.file, classic_class_in(slot), (uint32_t)new_object.line,
                                slot[0] & CLASSIC_TYPE_MASK, state.gcs + 1};
    uint64_t hash =
        (site.file + (new_object.line << 6 | site.type)) * HASH_FACTOR + site.class_object;
    *id = (hash * HASH_FACTOR >> 32) % RING_ID_LIMIT;
    if (is_same(&state.sites[*id], &site))
        return true;
    if (state.sites[*id].expiry == site.expiry)
        *id ^= 1;
    if (is_same(&state.sites[*id], &site))
        return true;
    if (!define(ring, &site, *id))
        return false;
    state.sites[*id] = site;
    return true;
}
