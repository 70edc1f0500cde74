/* Sites, frames and stacks, as the agent names them. */
#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "state.h"

#include <string.h>

#define ROW_LIMIT (1 << 22)
#define TEXT_BYTES_LIMIT (UINT64_C(1) << 30)
#define STACK_OVERHEAD (sizeof(struct stack) + 100)

static struct error *intern_text(struct tally *tally, const char *bytes, size_t length,
                                 uint32_t *id)
{
    if (!memchr(bytes, '\0', length))
        return intern(&tally->texts, bytes, length, id);
    AUTO_FREE char *escaped = text_to_utf8(bytes, length);
    return escaped ? intern(&tally->texts, escaped, strlen(escaped), id) : error_no_memory();
}

void tally_rename_files(struct tally *tally, tally_renamer *rename, void *context)
{
    tally->rename = rename;
    tally->rename_context = context;
}

static struct error *intern_file(struct tally *tally, const char *bytes, size_t length,
                                 uint32_t *id)
{
    if (!tally->rename)
        return intern_text(tally, bytes, length, id);
    TRY(tally->rename(tally->rename_context, bytes, length, &bytes));
    return intern_text(tally, bytes, strlen(bytes), id);
}

static struct error *name_class(struct tally *tally, const struct ring_definition *definition,
                                uint32_t *id)
{
    char name[4 * RING_TEXT_LIMIT + 32];
    const char *given = intern_key(&tally->texts, *id);
    if (definition->flags & RING_IS_ANONYMOUS)
        (void)snprintf(name, sizeof(name), *given ? "(anonymous < %s)" : "(anonymous%s)", given);
    else if (!*given)
        ruby_name_internal(&tally->layout, definition->type, name, sizeof(name));
    else
        return NULL;
    return intern(&tally->texts, name, strlen(name), id);
}

static struct error *learn_site(struct tally *tally, const struct ring_definition *definition,
                                const uint32_t *texts, uint32_t *row)
{
    struct row_key key = {texts[RING_FILE], texts[RING_CLASS], definition->line,
                          definition->type & TYPE_MASK, definition->slot_size};
    if (!is_slot_size(key.slot_size))
        return error_new("its heap has slots of %u bytes, unlike any known Ruby's", key.slot_size);
    TRY(name_class(tally, definition, &key.class_name));
    TRY(VEC_RESERVE(&tally->rows, tally->rows.count + 1));
    TRY(intern(&tally->row_keys, &key, sizeof(key), row));
    if (*row == tally->rows.count)
        tally->rows.items[tally->rows.count++] = (struct account){.slot_size = key.slot_size};
    return NULL;
}

struct error *learn_definition(void *context, unsigned lane_number,
                               const struct ring_definition *definition, const char *texts)
{
    struct tally *tally = context;
    if (lane_number >= RING_ALLOCATION_LANES)
        return NULL;
    if (tally->rows.count + tally->frame_keys.entries.count > ROW_LIMIT ||
        tally->texts.bytes > TEXT_BYTES_LIMIT)
        return error_new("it has more than %d distinct sites and frames, or 1 GB of their names",
                         ROW_LIMIT);
    struct lane_state *lane = &tally->lanes[lane_number];
    if (!lane->rows) {
        lane->rows = calloc(2 * RING_ID_LIMIT, sizeof(*lane->rows));
        if (!lane->rows)
            return error_no_memory();
        lane->frames = lane->rows + RING_ID_LIMIT;
    }

    uint32_t ids[RING_TEXTS] = {0}, id = 0;
    for (size_t i = 0; i < RING_TEXTS; texts += definition->lengths[i++])
        TRY((i == RING_FILE ? intern_file : intern_text)(tally, texts, definition->lengths[i],
                                                         &ids[i]));
    if (!(definition->flags & RING_IS_FRAME)) {
        TRY(learn_site(tally, definition, ids, &id));
        lane->rows[definition->id] = id;
        return NULL;
    }
    struct frame_key key = {ids[RING_FILE], ids[RING_CLASS], ids[RING_LABEL], definition->line,
                            definition->flags};
    TRY(intern(&tally->frame_keys, &key, sizeof(key), &id));
    lane->frames[definition->id] = id + 1;
    return NULL;
}

struct error *learn_frame(struct lane_state *lane, uint64_t id)
{
    uint32_t frame = lane->frames ? lane->frames[id % RING_ID_LIMIT] : 0;
    if (frame && lane->weight && lane->stack.count < RING_DEPTH_LIMIT)
        return VEC_PUSH(&lane->stack, frame - 1);
    lane->weight = 0;
    return NULL;
}

static struct error *find_stack(struct tally *tally, const struct lane_state *lane,
                                struct stack_key key, uint32_t *id, bool *kept)
{
    const uint32_t *frames = lane->stack.items;
    size_t size = lane->stack.count * sizeof(*frames);
    *kept = intern_find(&tally->frame_lists, frames, size, &key.frames) &&
            intern_find(&tally->stack_keys, &key, sizeof(key), id);
    if (*kept)
        return NULL;

    /* Past the budget, new stacks are cut short, and past twice the budget they are left out. */
    uint64_t used = new_stack_bytes(tally, STACK_OVERHEAD);
    tally->facts.stacks_overflowed |= used > STACK_BYTES_LIMIT;
    if (used > 2 * STACK_BYTES_LIMIT)
        return NULL;
    if (used > STACK_BYTES_LIMIT && lane->stack.count > SHORT_STACK) {
        size = SHORT_STACK * sizeof(*frames);
        key.cut = true;
    }
    TRY(VEC_RESERVE(&tally->stacks, tally->stacks.count + 1));
    TRY(intern(&tally->frame_lists, frames, size, &key.frames));
    TRY(intern(&tally->stack_keys, &key, sizeof(key), id));
    if (*id == tally->stacks.count)
        tally->stacks.items[tally->stacks.count++] =
            (struct stack){.account.slot_size = tally->rows.items[key.row].slot_size};
    *kept = true;
    return NULL;
}

static struct error *add_sample(struct tally *tally, struct sample sample, uint32_t *index)
{
    if (!tally->unused_sample) {
        *index = (uint32_t)tally->samples.count;
        return *index & OWNER_IS_SAMPLE ? error_no_memory() : VEC_PUSH(&tally->samples, sample);
    }
    *index = tally->unused_sample - 1;
    tally->unused_sample = tally->samples.items[*index].weight;
    tally->samples.items[*index] = sample;
    return NULL;
}

struct error *learn_stack(struct tally *tally, struct lane_state *lane, uint64_t address, bool cut)
{
    struct live_entry *entry = find_live(tally, address);
    struct sample sample = {.weight = lane->weight};
    lane->weight = 0;
    if (!entry || !sample.weight || !lane->stack.count || entry->owner & OWNER_IS_SAMPLE)
        return NULL;
    bool kept;
    sample.row = entry->owner;
    TRY(find_stack(tally, lane, (struct stack_key){.row = sample.row, .cut = cut}, &sample.stack,
                   &kept));
    if (!kept)
        return NULL;
    uint32_t index;
    TRY(add_sample(tally, sample, &index));
    entry->owner = index | OWNER_IS_SAMPLE;

    struct stack *stack = &tally->stacks.items[sample.stack];
    keep_peak(tally->peak_serial, &stack->account);
    *(entry->allocation & ALLOCATED_EARLIER ? &stack->account.earlier
                                            : &stack->account.allocated) += sample.weight;
    stack->weight_ever += sample.weight;
    stack->samples++;
    return NULL;
}
