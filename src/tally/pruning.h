/* Between intervals, a tally forgets the sites, stacks, frames and texts that nothing refers to.
 *
 * Ids are dense, so what stays is copied to new tables, where it has new ids. The tally changes
 * only once all of that has succeeded. */
#pragma once

#include "state.h"

/* Of a row, stack or frame. */
struct fate {
    bool stays;
    uint32_t id; /* the new one */
};

struct pruning {
    struct tally *tally;
    struct fate *rows, *stacks, *frames; /* by old id */
    size_t row_count;

    struct intern_table texts, row_keys, frame_keys, frame_lists, stack_keys;
    struct stacks kept_stacks;
    struct samples kept_samples;
    struct VEC(uint32_t) list;
};

/* The steps, in order. The rows and samples may be those of a block tally. After the first, the
 * caller marks the rows and stacks that stay, and copies the keys of those rows. */
MUST_CHECK struct error *pruning_init(struct pruning *pruning, struct tally *tally,
                                      size_t row_count, const struct samples *samples,
                                      uint32_t unused_sample);
/* Copies a text, and changes `id` to its new one. */
MUST_CHECK struct error *pruning_keep_text(struct pruning *pruning, uint32_t *id);
MUST_CHECK struct error *pruning_keep_stacks(struct pruning *pruning);
/* The new `owner` of a live object or block. Call it once for each. */
uint32_t pruning_new_owner(struct pruning *pruning, const struct samples *samples, uint32_t owner);
/* Puts the new tables in place of the tally's, and of the two that are given. */
void pruning_commit(struct pruning *pruning, struct intern_table *row_keys,
                    struct samples *samples);
void pruning_deinit(struct pruning *pruning);
