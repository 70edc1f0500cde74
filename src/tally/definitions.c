/* Keeps track of what the agent's ids of sites and frames mean. */
#include "memattach/base/scope.h"
#include "state.h"

#include <string.h>

#define CONTEXT_ROW_LIMIT 250000

struct error *find_frame(struct tables *tables, const struct ring_definition *definition,
                         const char *texts, uint32_t *frame)
{
    uint32_t ids[RING_TEXTS] = {0};
    for (size_t i = 0; i < RING_TEXTS; texts += definition->lengths[i++])
        TRY(find_text(tables, texts, definition->lengths[i], &ids[i]));
    struct frame_key key = {ids[RING_FILE], ids[RING_CLASS], ids[RING_LABEL], definition->line,
                            definition->flags};
    return intern(&tables->frame_keys, &key, sizeof(key), frame);
}

static struct error *name_class(struct tally *tally, const struct ring_definition *definition,
                                const char *text, uint32_t *id)
{
    char name[4 * RING_TEXT_LIMIT + 32];
    TRY(find_text(&tally->tables, text, definition->lengths[RING_CLASS], id));
    const char *given = text_of(&tally->tables, *id);
    if (definition->flags & RING_IS_ANONYMOUS)
        (void)snprintf(name, sizeof(name), *given ? "(anonymous < %s)" : "(anonymous%s)", given);
    else if (!*given)
        ruby_name_internal(&tally->layout, definition->type, name, sizeof(name));
    else
        return NULL;
    return find_text(&tally->tables, name, strlen(name), id);
}

static struct error *find_object_row(struct tally *tally, const struct ring_definition *definition,
                                     const char *texts, struct row_key key, uint32_t *row)
{
    key.type = definition->type & TYPE_MASK;
    key.slot_size = definition->slot_size;
    if (!is_slot_size(key.slot_size))
        return error_new("Ruby's heap has slots of %u bytes, which no supported Ruby has",
                         key.slot_size);
    TRY(name_class(tally, definition, texts + definition->lengths[RING_FILE], &key.class_name));
    return find_row(&tally->tables, &key, row);
}

static struct error *define_site(struct tally *tally, struct lane_state *lane,
                                 const struct ring_definition *definition, const char *texts,
                                 uint64_t caller)
{
    struct row_key key = {.line = definition->line};
    uint32_t row = 0;
    TRY(find_text(&tally->tables, texts, definition->lengths[RING_FILE], &key.file));
    TRY(lane == &tally->lanes[QUEUE_LANE] ? find_block_row(tally->blocks, key, caller, &row)
                                          : find_object_row(tally, definition, texts, key, &row));
    lane->ids->sites[definition->id] = row;
    return lane->ids->rows[definition->id] ? resolve_site(tally, lane, definition->id, &row) : NULL;
}

struct error *read_definition(struct tally *tally, struct lane_state *lane,
                              const struct ring_definition *definition, const char *texts,
                              uint64_t caller)
{
    if (definition->flags & RING_IS_RUN)
        return define_run(tally, definition, texts);
    tally->paced_details += tally->paces_details;
    if (!lane->ids)
        lane->ids = calloc(1, sizeof(*lane->ids));
    if (!lane->ids)
        return error_no_memory();
    if (!(definition->flags & RING_IS_FRAME))
        return define_site(tally, lane, definition, texts, caller);
    uint32_t frame = 0;
    TRY(find_frame(&tally->tables, definition, texts, &frame));
    lane->ids->frames[definition->id] = frame + 1;
    return NULL;
}

struct error *find_row_in_context(struct tables *tables, struct row_key key, uint32_t *row)
{
    if (key.context && tables->rows.count > CONTEXT_ROW_LIMIT &&
        !intern_find(&tables->row_keys, &key, sizeof(key), row))
        key.context = OTHER_CONTEXT;
    return find_row(tables, &key, row);
}

struct error *resolve_site(struct tally *tally, struct lane_state *lane, uint16_t id, uint32_t *row)
{
    *row = lane->ids ? lane->ids->sites[id] : 0;
    if (!*row)
        return ring_corrupt("an allocation has no site");
    if (lane->context || lane->weight) {
        struct row_key key = *row_key_of(&tally->tables, *row);
        key.context = lane->context;
        key.weight = lane->weight;
        TRY(find_row_in_context(&tally->tables, key, row));
    }
    if (!lane->ids->rows[id])
        TRY(VEC_PUSH(&lane->ids_with_rows, id));
    lane->ids->rows[id] = *row;
    return NULL;
}

/* Sites are resolved again as they are used, so that counting an allocation checks no context. */
void enter_context(struct lane_state *lane, uint32_t context)
{
    lane->context = context;
    VEC_EACH (id, &lane->ids_with_rows)
        lane->ids->rows[*id] = 0;
    lane->ids_with_rows.count = 0;
}

void start_stack(struct lane_state *lane, uint64_t weight)
{
    lane->stack.frames.count = 0;
    lane->stack.weight = (uint32_t)MIN(weight, UINT32_MAX);
}

struct error *add_frame(struct tally *tally, struct lane_state *lane, uint64_t id)
{
    tally->paced_details += tally->paces_details;
    uint32_t frame = lane->ids ? lane->ids->frames[id % RING_ID_LIMIT] : 0;
    if (frame && lane->stack.weight && lane->stack.frames.count < RING_DEPTH_LIMIT)
        return VEC_PUSH(&lane->stack.frames, frame - 1);
    lane->stack.weight = 0;
    return NULL;
}
