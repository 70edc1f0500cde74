/* Looks up what the agent could not name: malloc's C callers, and the frames of raw records. */
#include "memattach/model/native.h"
#include "memattach/protocol/objects.h"
#include "state.h"

#include <string.h>

#define NO_FRAME UINT32_MAX

struct error *find_block_row(struct block_tally *blocks, struct row_key key, uint64_t caller,
                             uint32_t *row)
{
    struct tables *tables = &blocks->tally->tables;
    const char *library = "", *function = "";
    key.kind = ROW_OF_BLOCKS;
    if (blocks->is_exact)
        TRY(blocks->namer.caller(blocks->namer.context, caller, &library, &function));
    TRY(find_text(tables, library, strlen(library), &key.library));
    TRY(find_text(tables, function, strlen(function), &key.function));
    return find_row(tables, &key, row);
}

static bool recall(const struct block_tally *blocks, const void *key, size_t size, uint32_t *value)
{
    uint32_t id;
    bool known = intern_find(&blocks->raw_keys, key, size, &id);
    *value = known ? blocks->raw_values.items[id] : 0;
    return known;
}

static struct error *remember(struct block_tally *blocks, const void *key, size_t size,
                              uint32_t value)
{
    uint32_t id;
    TRY(VEC_PUSH(&blocks->raw_values, value));
    return intern(&blocks->raw_keys, key, size, &id);
}

void clear_raw_cache(struct block_tally *blocks)
{
    intern_deinit(&blocks->raw_keys);
    blocks->raw_values.count = 0;
}

static struct error *find_raw_frame(struct block_tally *blocks, struct queue_frame raw,
                                    uint32_t *frame)
{
    if (recall(blocks, &raw, sizeof(raw), frame))
        return NULL;
    struct ruby_place place;
    char texts[2 * RING_TEXT_LIMIT];
    if (!blocks->namer.place(blocks->namer.context, raw.iseq, raw.pc & ~(uint64_t)PC_IS_INNERMOST,
                             raw.pc & PC_IS_INNERMOST, &place))
        place = (struct ruby_place){0, strlen(CALLER_UNKNOWN), strlen(CALLER_UNKNOWN),
                                    CALLER_UNKNOWN, CALLER_UNKNOWN};
    struct ring_definition definition = {
        .line = place.line,
        .flags = RING_IS_FRAME,
        .lengths = {[RING_FILE] = place.file_length, [RING_LABEL] = place.label_length}};
    memcpy(texts, place.file, place.file_length);
    memcpy(texts + place.file_length, place.label, place.label_length);
    TRY(find_frame(&blocks->tally->tables, &definition, texts, frame));
    return remember(blocks, &raw, sizeof(raw), *frame);
}

static bool is_built_in(const struct tables *tables, uint32_t frame)
{
    return !strncmp(text_of(tables, frame_key_of(tables, frame)->file), BUILT_IN_FILE_PREFIX,
                    strlen(BUILT_IN_FILE_PREFIX));
}

struct error *find_raw_row(struct block_tally *blocks, const struct queue_raw *raw,
                           size_t frame_count, uint32_t *row)
{
    const struct tables *tables = &blocks->tally->tables;
    struct sampled_stack *stack = &blocks->raw_stack;
    uint32_t site = NO_FRAME;
    stack->frames.count = 0;
    stack->weight = raw->weight;
    stack->cut = raw->cut;
    for (size_t i = 0; i < frame_count && (raw->weight || site == NO_FRAME); i++) {
        uint32_t frame;
        TRY(find_raw_frame(blocks, raw->frames[i], &frame));
        TRY(VEC_PUSH(&stack->frames, frame));
        if (site == NO_FRAME && !is_built_in(tables, frame))
            site = frame;
    }

    uint32_t key[] = {site, (uint32_t)raw->caller, (uint32_t)(raw->caller >> 32)};
    if (recall(blocks, key, sizeof(key), row))
        return NULL;
    struct frame_key place = site == NO_FRAME ? (struct frame_key){0} : *frame_key_of(tables, site);
    TRY(find_block_row(blocks, (struct row_key){.file = place.file, .line = place.line},
                       raw->caller, row));
    return remember(blocks, key, sizeof(key), *row);
}
