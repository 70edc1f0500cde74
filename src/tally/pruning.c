#include "pruning.h"
#include "memattach/base/scope.h"

/* A stack with at least this part of its site's samples is one of the site's main stacks. */
#define MAIN_STACK_SHARE 8

struct error *pruning_init(struct pruning *pruning, struct tally *tally, size_t row_count,
                           const struct samples *samples, uint32_t unused_sample)
{
    size_t count = row_count + tally->stacks.count + tally->frame_keys.entries.count;
    *pruning =
        (struct pruning){tally, calloc(count + 1, sizeof(struct fate)), .row_count = row_count};
    if (!pruning->rows)
        return error_no_memory();
    pruning->stacks = pruning->rows + row_count;
    pruning->frames = pruning->stacks + tally->stacks.count;

    size_t live_samples = samples->count;
    for (; unused_sample; unused_sample = samples->items[unused_sample - 1].weight)
        live_samples--;
    return VEC_RESERVE(&pruning->kept_samples, live_samples);
}

void pruning_deinit(struct pruning *pruning)
{
    free(pruning->rows);
    intern_deinit(&pruning->texts);
    intern_deinit(&pruning->row_keys);
    intern_deinit(&pruning->frame_keys);
    intern_deinit(&pruning->frame_lists);
    intern_deinit(&pruning->stack_keys);
    vec_deinit(&pruning->kept_stacks);
    vec_deinit(&pruning->kept_samples);
    vec_deinit(&pruning->list);
}

struct error *pruning_keep_text(struct pruning *pruning, uint32_t *id)
{
    const struct intern_table *texts = &pruning->tally->texts;
    return intern(&pruning->texts, intern_key(texts, *id), intern_key_size(texts, *id), id);
}

static struct error *keep_frame(struct pruning *pruning, uint32_t frame)
{
    struct fate *fate = &pruning->frames[frame];
    if (fate->stays)
        return NULL;
    struct frame_key key =
        *(const struct frame_key *)intern_key(&pruning->tally->frame_keys, frame);
    TRY(pruning_keep_text(pruning, &key.file));
    TRY(pruning_keep_text(pruning, &key.owner));
    TRY(pruning_keep_text(pruning, &key.label));
    fate->stays = true;
    return intern(&pruning->frame_keys, &key, sizeof(key), &fate->id);
}

/* The agent does not define an id again while it has it cached, and a stack may be half read. */
static struct error *keep_frames_of_lane(struct pruning *pruning, const struct lane_state *lane)
{
    for (size_t id = 0; lane->frames && id < RING_ID_LIMIT; id++)
        if (lane->frames[id])
            TRY(keep_frame(pruning, lane->frames[id] - 1));
    VEC_EACH (frame, &lane->stack)
        TRY(keep_frame(pruning, *frame));
    return NULL;
}

static struct stack_key key_of(const struct pruning *pruning, uint32_t stack)
{
    return *(const struct stack_key *)intern_key(&pruning->tally->stack_keys, stack);
}

static size_t depth_of(const struct pruning *pruning, uint32_t stack)
{
    return intern_key_size(&pruning->tally->frame_lists, key_of(pruning, stack).frames) /
           sizeof(uint32_t);
}

/* A rare site may get no sample in the next interval, and its counts then go to the stacks that it
 * has had. So a site that stays keeps its heaviest stack, and any other main ones. */
static struct error *mark_main_stacks(struct pruning *pruning)
{
    const struct stacks *stacks = &pruning->tally->stacks;
    AUTO_FREE struct {
        uint64_t sum, most;
        uint32_t heaviest;
    } *weights = calloc(pruning->row_count + 1, sizeof(*weights));
    if (!weights)
        return error_no_memory();
    for (uint32_t i = 0; i < stacks->count; i++) {
        uint32_t row = key_of(pruning, i).row;
        weights[row].sum += stacks->items[i].weight_ever;
        if (stacks->items[i].weight_ever > weights[row].most) {
            weights[row].most = stacks->items[i].weight_ever;
            weights[row].heaviest = i;
        }
    }
    for (uint32_t i = 0; i < stacks->count; i++) {
        uint32_t row = key_of(pruning, i).row;
        bool is_main = i == weights[row].heaviest ||
                       stacks->items[i].weight_ever * MAIN_STACK_SHARE >= weights[row].sum;
        pruning->stacks[i].stays |= is_main && pruning->rows[row].stays;
    }
    return NULL;
}

/* The stacks that stay have a budget of their own, since a leak could otherwise add to them in
 * every interval. The newest get it, and those before the one that this gives are cut short. */
static uint32_t first_whole_stack(const struct pruning *pruning)
{
    uint64_t bytes = 0;
    for (uint32_t i = (uint32_t)pruning->tally->stacks.count; i--;) {
        size_t depth = pruning->stacks[i].stays ? depth_of(pruning, i) : 0;
        bytes += depth > SHORT_STACK ? depth * sizeof(uint32_t) : 0;
        if (bytes > STACK_BYTES_LIMIT)
            return i + 1;
    }
    return 0;
}

/* Stacks that become equal by being cut are merged. */
static struct error *keep_stack(struct pruning *pruning, uint32_t stack, size_t depth)
{
    struct stack_key key = key_of(pruning, stack);
    const uint32_t *frames = intern_key(&pruning->tally->frame_lists, key.frames);
    pruning->list.count = 0;
    for (size_t i = 0; i < depth; i++) {
        TRY(keep_frame(pruning, frames[i]));
        TRY(VEC_PUSH(&pruning->list, pruning->frames[frames[i]].id));
    }
    TRY(intern(&pruning->frame_lists, pruning->list.items, depth * sizeof(*frames), &key.frames));
    key.row = pruning->rows[key.row].id;
    key.cut |= depth < depth_of(pruning, stack);

    const struct stack *old = &pruning->tally->stacks.items[stack];
    uint32_t *id = &pruning->stacks[stack].id;
    TRY(intern(&pruning->stack_keys, &key, sizeof(key), id));
    if (*id == pruning->kept_stacks.count)
        return VEC_PUSH(&pruning->kept_stacks, *old);
    pruning->kept_stacks.items[*id].account.earlier += old->account.earlier;
    pruning->kept_stacks.items[*id].weight_ever += old->weight_ever;
    return NULL;
}

struct error *pruning_keep_stacks(struct pruning *pruning)
{
    TRY(mark_main_stacks(pruning));
    uint32_t first_whole = first_whole_stack(pruning);
    for (uint32_t i = 0; i < pruning->tally->stacks.count; i++) {
        size_t depth = depth_of(pruning, i);
        if (pruning->stacks[i].stays)
            TRY(keep_stack(pruning, i, i < first_whole ? MIN(depth, SHORT_STACK) : depth));
    }
    for (size_t i = 0; i < RING_ALLOCATION_LANES; i++)
        TRY(keep_frames_of_lane(pruning, &pruning->tally->lanes[i]));
    return NULL;
}

uint32_t pruning_new_owner(struct pruning *pruning, const struct samples *samples, uint32_t owner)
{
    if (!(owner & OWNER_IS_SAMPLE))
        return pruning->rows[owner].id;
    struct sample old = samples->items[owner & ~OWNER_IS_SAMPLE];
    struct samples *kept = &pruning->kept_samples;
    kept->items[kept->count] =
        (struct sample){pruning->rows[old.row].id, pruning->stacks[old.stack].id, old.weight};
    return (uint32_t)kept->count++ | OWNER_IS_SAMPLE;
}

static void renumber_frames(const struct pruning *pruning, struct lane_state *lane)
{
    for (size_t id = 0; lane->frames && id < RING_ID_LIMIT; id++)
        if (lane->frames[id])
            lane->frames[id] = pruning->frames[lane->frames[id] - 1].id + 1;
    VEC_EACH (frame, &lane->stack)
        *frame = pruning->frames[*frame].id;
}

void pruning_commit(struct pruning *pruning, struct intern_table *row_keys, struct samples *samples)
{
    struct tally *tally = pruning->tally;
    for (size_t i = 0; i < RING_ALLOCATION_LANES; i++)
        renumber_frames(pruning, &tally->lanes[i]);
    SWAP(*row_keys, pruning->row_keys);
    SWAP(*samples, pruning->kept_samples);
    SWAP(tally->texts, pruning->texts);
    SWAP(tally->frame_keys, pruning->frame_keys);
    SWAP(tally->frame_lists, pruning->frame_lists);
    SWAP(tally->stack_keys, pruning->stack_keys);
    SWAP(tally->stacks, pruning->kept_stacks);
    tally->inherited_stacks = tally->stacks.count;
    tally->inherited_list_bytes = tally->frame_lists.bytes;
}
