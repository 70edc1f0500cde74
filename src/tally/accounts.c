#include "accounts.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <string.h>

#define KEY_LIMIT (1 << 22)
#define TEXT_BYTES_LIMIT (UINT64_C(1) << 30)
#define STACK_OVERHEAD (sizeof(struct stack) + 100) /* bytes, beside its frames */
#define WEIGHT_LIMIT (1 << 24)

struct error *tables_init(struct tables *tables)
{
    uint32_t zero;
    TRY(find_text(tables, "", 0, &zero));
    return find_row(tables, &(struct row_key){0}, &zero);
}

void tables_deinit(struct tables *tables)
{
    intern_deinit(&tables->texts);
    intern_deinit(&tables->row_keys);
    intern_deinit(&tables->frame_keys);
    intern_deinit(&tables->frame_lists);
    intern_deinit(&tables->stack_keys);
    vec_deinit(&tables->rows);
    vec_deinit(&tables->stacks);
    vec_deinit(&tables->samples);
}

static struct error *check_limits(const struct tables *tables)
{
    if (tables->rows.count + tables->frame_keys.entries.count <= KEY_LIMIT &&
        tables->texts.bytes <= TEXT_BYTES_LIMIT)
        return NULL;
    return error_new("the process has more than %d distinct allocation sites and stack frames, or "
                     "1 GB of their names. Use --interval, which forgets the unused ones",
                     KEY_LIMIT);
}

struct error *find_text(struct tables *tables, const char *bytes, size_t length, uint32_t *id)
{
    TRY(check_limits(tables));
    if (!memchr(bytes, '\0', length))
        return intern(&tables->texts, bytes, length, id);
    AUTO_FREE char *escaped = text_to_utf8(bytes, length);
    return escaped ? intern(&tables->texts, escaped, strlen(escaped), id) : error_no_memory();
}

struct error *find_row(struct tables *tables, const struct row_key *key, uint32_t *row)
{
    TRY(check_limits(tables));
    TRY(VEC_RESERVE(&tables->rows, tables->rows.count + 1));
    TRY(intern(&tables->row_keys, key, sizeof(*key), row));
    if (*row == tables->rows.count)
        tables->rows.items[tables->rows.count++] = (struct account){.slot_size = key->slot_size};
    return NULL;
}

/* Leaves the sample's weight at 0 if the stack is left out. */
static struct error *find_stack(struct tables *tables, const struct sampled_stack *stack,
                                struct sample *sample, bool *overflowed)
{
    const uint32_t *frames = stack->frames.items;
    size_t size = stack->frames.count * sizeof(*frames);
    struct stack_key key = {.row = sample->row, .cut = stack->cut};
    if (!intern_find(&tables->frame_lists, frames, size, &key.frames) ||
        !intern_find(&tables->stack_keys, &key, sizeof(key), &sample->stack)) {
        uint64_t used = tables->frame_lists.bytes - tables->inherited_list_bytes +
                        (tables->stacks.count - tables->inherited_stacks) * STACK_OVERHEAD;
        *overflowed |= used > STACK_BYTES_LIMIT;
        if (used > 2 * STACK_BYTES_LIMIT)
            return NULL;
        if (used > STACK_BYTES_LIMIT && stack->frames.count > SHORT_STACK) {
            size = SHORT_STACK * sizeof(*frames);
            key.cut = true;
        }
        TRY(VEC_RESERVE(&tables->stacks, tables->stacks.count + 1));
        TRY(intern(&tables->frame_lists, frames, size, &key.frames));
        TRY(intern(&tables->stack_keys, &key, sizeof(key), &sample->stack));
    }
    if (sample->stack == tables->stacks.count)
        tables->stacks.items[tables->stacks.count++] =
            (struct stack){.account.slot_size = tables->rows.items[key.row].slot_size};
    sample->weight = MIN(stack->weight, WEIGHT_LIMIT);
    return NULL;
}

static struct error *store_sample(struct tables *tables, struct sample sample, uint32_t *index)
{
    if (!tables->unused_sample) {
        *index = (uint32_t)tables->samples.count;
        return *index & OWNER_IS_SAMPLE ? error_no_memory() : VEC_PUSH(&tables->samples, sample);
    }
    *index = tables->unused_sample - 1;
    tables->unused_sample = tables->samples.items[*index].weight;
    tables->samples.items[*index] = sample;
    return NULL;
}

struct error *add_sample(struct tables *tables, const struct peak *peak, struct live_entry *entry,
                         uint64_t malloc_bytes, const struct sampled_stack *stack, bool *overflowed)
{
    struct sample sample = {.row = entry->owner};
    if (stack->weight && !(entry->owner & OWNER_IS_SAMPLE))
        TRY(find_stack(tables, stack, &sample, overflowed));
    if (!sample.weight)
        return NULL;
    uint32_t index;
    TRY(store_sample(tables, sample, &index));
    entry->owner = index | OWNER_IS_SAMPLE;

    struct stack *found = &tables->stacks.items[sample.stack];
    credit(peak->serial, &found->account, entry->generation, malloc_bytes, sample.weight);
    found->weight_ever += sample.weight;
    found->samples++;
    return NULL;
}
