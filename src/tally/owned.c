/* Counts owned bytes, at the line that asked for them and in the class of their owner. */
#include "memattach/base/scope.h"
#include "state.h"

#include <string.h>

#define MOST_BYTES (UINT64_C(1) << 47)
#define MOST_TRANSIENT_BYTES (UINT64_C(1) << 43)
#define ANNOUNCED_LIMIT 256       /* more than one for a thread are left only by drops */
#define TRANSIENT_LIMIT (1 << 20) /* the heap is full long before */

void owned_deinit(struct owned *owned)
{
    block_table_deinit(&owned->samples);
    vec_deinit(&owned->announced);
    vec_deinit(&owned->transients);
    intern_deinit(&owned->callers);
    VEC_EACH (finder, &owned->finders)
        free(finder->unsolved);
    vec_deinit(&owned->finders);
}

struct error *announce_sample(struct owned *owned, uint64_t address,
                              const struct queue_sample *sample)
{
    if (owned->announced.count == ANNOUNCED_LIMIT)
        owned->announced.count = 0;
    return address ? VEC_PUSH(&owned->announced, (struct announcement){address, *sample}) : NULL;
}

static bool take_announced(struct owned *owned, uint64_t address, struct announcement *taken)
{
    VEC_EACH (each, &owned->announced) {
        if (each->address == address) {
            *taken = *each;
            *each = owned->announced.items[--owned->announced.count];
            return true;
        }
    }
    return false;
}

static void end_block(struct tally *tally, struct block block)
{
    note_object_peak(tally);
    count_free(&tally->tables, &tally->object_peak, (struct freeing){block.entry, 0, block.size, 0},
               1);
    debit_run(&tally->contexts, block.entry.generation, block.size);
    release_sample(&tally->tables, block.entry);
}

void free_sample(struct tally *tally, uint64_t address)
{
    struct block block;
    if (!block_table_take(&tally->owned.samples, address, &block))
        return;
    queue_count_sample(tally->blocks->reader.queue, address, -1);
    end_block(tally, block);
}

void end_transients(struct tally *tally)
{
    VEC_EACH (transient, &tally->owned.transients)
        end_block(tally, *transient);
    tally->owned.transients.count = 0;
}

static struct error *start_block(struct tally *tally, const struct row_key *key, uint64_t run,
                                 struct block *block)
{
    TRY(find_row_in_context(&tally->tables, *key, &block->entry.owner));
    block->entry.generation = credit_run(&tally->contexts, run, block->size);
    credit(tally->object_peak.serial, &tally->tables.rows.items[block->entry.owner],
           block->entry.generation, block->size, 1);
    tally->object_peak.bytes_in_use += block->size;
    return NULL;
}

static struct row_key owned_row_key(const struct row_key *place, bool is_estimate)
{
    return (struct row_key){.file = place->file,
                            .line = place->line,
                            .context = place->context,
                            .class_name = place->class_name,
                            .kind = is_estimate ? ROW_OF_OWNED_ESTIMATES : ROW_OF_OWNED};
}

static bool has_capacity_for_transient(const struct owned *owned, uint64_t bytes)
{
    return bytes <= MOST_TRANSIENT_BYTES && owned->transients.count < TRANSIENT_LIMIT;
}

struct error *count_transient(struct tally *tally, uint32_t run, uint64_t object, uint64_t bytes)
{
    const struct live_entry *entry = find_live(tally, object & RING_ADDRESS_MASK);
    if (!entry || !has_capacity_for_transient(&tally->owned, bytes))
        return NULL;
    struct row_key key =
        owned_row_key(row_key_of(&tally->tables, row_of(&tally->tables, *entry)), true);
    struct block block = {.size = bytes};
    TRY(VEC_RESERVE(&tally->owned.transients, tally->owned.transients.count + 1));
    TRY(start_block(tally, &key, run, &block));
    tally->contexts.runs[run].allocated_bytes += bytes;
    return VEC_PUSH(&tally->owned.transients, block);
}

static struct error *name_owner(struct tally *tally, struct owner owner, struct row_key *key)
{
    if (owner.row) {
        key->class_name = row_key_of(&tally->tables, owner.row)->class_name;
        return NULL;
    }
    const char *name = owner.finder ? class_of_type(owner.type) : RUBY_ANY_CLASS;
    key->owner_finder = owner.type ? 0 : owner.finder;
    return key->owner_finder ? NULL
                             : find_text(&tally->tables, name, strlen(name), &key->class_name);
}

static struct error *add_sampled_block(struct tally *tally, const struct announcement *announced,
                                       uint32_t row, const struct sampled_stack *stack)
{
    const struct queue_sample *sample = &announced->sample;
    struct owner owner = {0};
    if (tally->blocks->namer.finds_owners)
        TRY(find_owner(tally, announced, &owner));
    /* The line that runs during an evacuation has nothing to do with it. An owner that is not
     * followed is older than the attach, unless --sample has passed it over. */
    if (sample->is_evacuated) {
        end_transients(tally);
        row = owner.row || tally->sample_rate == 1 ? owner.row : row_of_likely_owner(tally);
        stack = NULL;
    }
    if (sample->is_transient) {
        if (!has_capacity_for_transient(&tally->owned, sample->bytes))
            return NULL;
    } else if (sample->bytes > MOST_BYTES || (!row && tally->sample_rate == 1)) {
        queue_count_sample(tally->blocks->reader.queue, announced->address, -1);
        return NULL;
    }

    struct row_key key = owned_row_key(row_key_of(&tally->tables, row), sample->is_estimate);
    struct open_run *run = run_with_id(&tally->contexts, sample->run);
    if (!sample->is_evacuated) {
        key.context = run->charged_to;
        run->allocated_bytes += sample->bytes;
    }
    TRY(name_owner(tally, owner, &key));
    struct block block = {.address = announced->address, .size = sample->bytes};
    /* Whose run an evacuated block is from is not known, but for the running one's own. */
    TRY(start_block(tally, &key, key.context == run->charged_to ? sample->run : 0, &block));
    if (sample->is_evacuated) /* the transient heap has counted these as allocated */
        tally->tables.rows.items[block.entry.owner].malloc_bytes.allocated -= block.size;
    if (stack)
        TRY(add_sample(&tally->tables, &tally->object_peak, &block.entry, block.size, stack,
                       &tally->facts.stacks_overflowed));
    return sample->is_transient ? VEC_PUSH(&tally->owned.transients, block)
                                : block_table_add(&tally->owned.samples, block);
}

struct error *count_sample(struct tally *tally, uint64_t address, uint32_t row,
                           const struct sampled_stack *stack, bool *counted)
{
    struct announcement announced;
    *counted = take_announced(&tally->owned, address, &announced);
    if (!*counted)
        return NULL;
    tally->paced_samples += announced.sample.bytes >= MOST_GAP; /* finer ones soon end */
    free_sample(tally, address);                                /* its free may have been dropped */
    return add_sampled_block(tally, &announced, row, stack);
}
