/* Sites and frames of blocks: those that the agent has named, and the raw ones that it could not.
 */
#include "block_state.h"
#include "memattach/model/native.h"
#include "memattach/protocol/objects.h"

#include <string.h>

#define NAMED_LANE 0
#define RAW_LANE 1
#define NO_FRAME UINT32_MAX
#define ROW_LIMIT (1 << 22)
#define BUILT_IN "<internal:"

static struct error *intern_name(struct block_tally *tally, const char *text, uint32_t *id)
{
    return intern(&tally->names->texts, text, strlen(text), id);
}

static const struct frame_key *frame_key_of(const struct block_tally *tally, uint32_t frame)
{
    return intern_key(&tally->names->frame_keys, frame);
}

static struct error *learn_row(struct block_tally *tally, uint32_t frame, uint64_t caller,
                               uint32_t *row)
{
    struct block_row_key key = {0};
    const char *library, *function;
    if (tally->rows.count == ROW_LIMIT)
        return error_new("it calls malloc from more than %d distinct sites", ROW_LIMIT);
    TRY(tally->namer.caller(tally->namer.context, caller, &library, &function));
    TRY(intern_name(tally, library, &key.library));
    TRY(intern_name(tally, function, &key.function));
    if (frame == NO_FRAME) {
        TRY(intern_name(tally, PROFILE_NO_FILE, &key.file));
    } else {
        key.file = frame_key_of(tally, frame)->file;
        key.line = frame_key_of(tally, frame)->line;
    }
    TRY(VEC_RESERVE(&tally->rows, tally->rows.count + 1));
    TRY(intern(&tally->row_keys, &key, sizeof(key), row));
    if (*row == tally->rows.count)
        tally->rows.items[tally->rows.count++] =
            (struct block_account){.peak_serial = tally->peak_serial};
    return NULL;
}

struct error *learn_block_names(struct block_tally *tally, const uint64_t *words)
{
    const struct ring_definition *definition = (const struct ring_definition *)(words + 1);
    TRY(learn_definition(tally->names, NAMED_LANE, definition, (const char *)(definition + 1)));
    if (definition->id >= QUEUE_SITE_IDS)
        return NULL;
    uint32_t row = 0;
    TRY(learn_row(tally, tally->names->lanes[NAMED_LANE].frames[definition->id] - 1, words[0],
                  &row));
    tally->row_of_site[definition->id] = row + 1;
    return NULL;
}

static struct error *learn_raw_frame(struct block_tally *tally, struct queue_frame raw,
                                     uint32_t *frame)
{
    struct ruby_place place;
    char texts[2 * RING_TEXT_LIMIT];
    if (!tally->namer.place(tally->namer.context, raw.iseq, raw.pc & ~(uint64_t)PC_IS_INNERMOST,
                            raw.pc & PC_IS_INNERMOST, &place))
        place = (struct ruby_place){0, strlen(CALLER_UNKNOWN), strlen(CALLER_UNKNOWN),
                                    CALLER_UNKNOWN, CALLER_UNKNOWN};
    struct ring_definition definition = {
        .line = place.line,
        .flags = RING_IS_FRAME,
        .lengths = {[RING_FILE] = place.file_length, [RING_LABEL] = place.label_length}};
    memcpy(texts, place.file, place.file_length);
    memcpy(texts + place.file_length, place.label, place.label_length);
    TRY(learn_definition(tally->names, RAW_LANE, &definition, texts));
    *frame = tally->names->lanes[RAW_LANE].frames[0] - 1;
    return NULL;
}

static bool recall(const struct block_tally *tally, const void *key, size_t size, uint32_t *value)
{
    uint32_t id;
    bool known = intern_find(&tally->raw_keys, key, size, &id);
    *value = known ? tally->raw_values.items[id] : 0;
    return known;
}

static struct error *remember(struct block_tally *tally, const void *key, size_t size,
                              uint32_t value)
{
    uint32_t id;
    TRY(VEC_PUSH(&tally->raw_values, value));
    return intern(&tally->raw_keys, key, size, &id);
}

void forget_raw_records(struct block_tally *tally)
{
    intern_deinit(&tally->raw_keys);
    tally->raw_values.count = 0;
}

static bool is_built_in(const struct block_tally *tally, uint32_t frame)
{
    const char *file = intern_key(&tally->names->texts, frame_key_of(tally, frame)->file);
    return !strncmp(file, BUILT_IN, strlen(BUILT_IN));
}

struct error *find_raw_site(struct block_tally *tally, const struct queue_raw *raw,
                            size_t frame_count, uint32_t *row, struct block_stack *stack)
{
    uint32_t site = NO_FRAME;
    tally->raw_stack.count = 0;
    for (size_t i = 0; i < frame_count && (raw->weight || site == NO_FRAME); i++) {
        uint32_t frame;
        if (!recall(tally, &raw->frames[i], sizeof(raw->frames[i]), &frame)) {
            TRY(learn_raw_frame(tally, raw->frames[i], &frame));
            TRY(remember(tally, &raw->frames[i], sizeof(raw->frames[i]), frame));
        }
        TRY(VEC_PUSH(&tally->raw_stack, frame));
        site = site == NO_FRAME && !is_built_in(tally, frame) ? frame : site;
    }
    *stack =
        (struct block_stack){tally->raw_stack.items, tally->raw_stack.count, raw->weight, raw->cut};

    uint32_t key[] = {site, (uint32_t)raw->caller, (uint32_t)(raw->caller >> 32)};
    if (recall(tally, key, sizeof(key), row))
        return NULL;
    TRY(learn_row(tally, site, raw->caller, row));
    return remember(tally, key, sizeof(key), *row);
}
