#include "classic.h"
#include "memattach/protocol/classic.h"

#include <stdlib.h>
#include <string.h>

#define SEARCH_STEPS (1 << 18)

struct last_allocation {
    struct classic_new_object new_object;
    uint64_t slot[CLASSIC_SLOT / 8];
    struct classic_text file;
};

static struct classic_reader reader_for(const struct attachment *attachment)
{
    return (struct classic_reader){&attachment->process.memory, &attachment->plan.classic.naming,
                                   SEARCH_STEPS};
}

void classic_copy_last_allocation(struct attachment *attachment)
{
    if (!ruby_is_classic(&attachment->plan.ruby.layout))
        return;
    struct classic_reader reader = reader_for(attachment);
    uint64_t state = journal_data(&attachment->plan.injection.journal);
    free(attachment->last_allocation);
    struct last_allocation *last = attachment->last_allocation = calloc(1, sizeof(*last));
    if (last &&
        memory_read(reader.memory, state + offsetof(struct classic_state, new_object),
                    &last->new_object, sizeof(last->new_object)) &&
        memory_read(reader.memory, last->new_object.object, last->slot, sizeof(last->slot)))
        classic_append(&reader, last->new_object.file, &last->file);
}

struct error *classic_count_last_allocation(struct attachment *attachment)
{
    /* Without flags it was still being born. */
    const struct last_allocation *last = attachment->last_allocation;
    const struct ring_header *ring = (const struct ring_header *)attachment->plan.injection.shared;
    if (!last || !last->slot[0] || ring->lanes[0].position != last->new_object.position)
        return NULL;

    /* The search for a name can take too long for a pause, so the process is running again. */
    struct classic_reader reader = reader_for(attachment);
    struct classic_text name;
    bool is_named = classic_name_class(&reader, classic_class_in(last->slot), &name);
    struct ring_definition definition = {
        .line = (uint32_t)last->new_object.line,
        .flags = is_named ? 0 : RING_IS_ANONYMOUS,
        .type = last->slot[0] & CLASSIC_TYPE_MASK,
        .slot_size = CLASSIC_SLOT,
        .lengths = {[RING_FILE] = last->file.length, [RING_CLASS] = name.length}};
    char texts[2 * RING_TEXT_LIMIT];
    memcpy(mempcpy(texts, last->file.bytes, last->file.length), name.bytes, name.length);
    return tally_add_object(attachment->tally, &definition, texts, last->new_object.object,
                            last->slot);
}
