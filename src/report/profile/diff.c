/* The report on what changed between two profiles. */
#include "memattach/analysis/changes.h"
#include "parts.h"

#include <string.h>

/* Durations further apart than this make a comparison of totals unfair. */
#define FAIR_RATIO 1.1

static const struct compared {
    const char *title;
    enum rows_order order;
    enum unit unit, change_unit;
} measures[] = {
    {"Allocated", ROWS_MOST_ALLOCATED, UNIT_COUNT, UNIT_COUNT_CHANGE},
    {"Bytes", ROWS_MOST_ALLOCATED_BYTES, UNIT_BYTES, UNIT_BYTES_CHANGE},
    {"Live", ROWS_MOST_LIVE, UNIT_COUNT, UNIT_COUNT_CHANGE},
    {"Survived", ROWS_MOST_SURVIVORS, UNIT_COUNT, UNIT_COUNT_CHANGE},
    {"Live bytes", ROWS_MOST_BYTES, UNIT_BYTES, UNIT_BYTES_CHANGE},
};

struct sides {
    struct block *root;
    const struct profile_view *before, *after;
};

static double difference(const struct profile_counts *before, const struct profile_counts *after,
                         enum rows_order order)
{
    return (double)growth_of(counts_weight(before, order), counts_weight(after, order));
}

static void add_totals(const struct sides *sides, bool is_native)
{
    const struct selection *before = selection_of(sides->before, is_native);
    const struct selection *after = selection_of(sides->after, is_native);
    struct block *table = add_container(sides->root, BLOCK_TABLE);
    for (const struct compared *each = measures; each < measures + COUNT_OF(measures); each++) {
        bool is_sampled = counts_are_sampled(&before->totals, each->order);
        table_row(table, before->estimated || is_sampled);
        cell_text(table, is_native ? "Malloc" : "", COLUMN_NAME, "%s", each->title);
        cell_number(table, "Before", each->unit,
                    (double)counts_weight(&before->totals, each->order));
        table->table.estimated =
            after->estimated || counts_are_sampled(&after->totals, each->order);
        cell_number(table, "After", each->unit, (double)counts_weight(&after->totals, each->order));
        table->table.estimated |= before->estimated || is_sampled;
        cell_number(table, "Change", each->change_unit,
                    difference(&before->totals, &after->totals, each->order));
    }
}

/* Returns whether any row differs. */
static bool add_changes(const struct sides *sides, struct rows_table spec)
{
    AUTO(changes_deinit) struct changes changes = {0};
    struct block *table = begin_rows_table(sides->root, spec, "change in ");
    block_fail(table,
               changes_init(&changes, selection_of(sides->before, spec.is_native),
                            selection_of(sides->after, spec.is_native), spec.by, spec.order));
    size_t count = table->document->error ? 0 : changes.list.count;
    while (spec.most && count && !change_size(&changes.list.items[count - 1], spec.order))
        count--;
    size_t shown = rows_shown(sides->after->options, spec.most ? MIN(spec.most, count) : count);
    for (size_t i = 0, end = table_limit(table, shown, count); i < end; i++) {
        const struct change *change = &changes.list.items[i];
        table_row(table, change->estimated);
        for (const struct compared *each = measures; each < measures + COUNT_OF(measures); each++) {
            table->table.estimated = change->estimated ||
                                     counts_are_sampled(change->before, each->order) ||
                                     counts_are_sampled(change->after, each->order);
            cell_number(table, each->title, each->change_unit,
                        difference(change->before, change->after, each->order));
        }
        add_row_names(table, change->is_gone ? sides->before : sides->after, spec, change->row);
    }
    return count;
}

static bool have_same_caveats(const struct caveats *a, const struct caveats *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (strcmp(a->items[i].text, b->items[i].text) != 0)
            return false;
    return a->count == b->count;
}

static void add_summary(struct block *root, const struct diff_view *view, bool is_per_run)
{
    const struct profile_view *before = &view->before, *after = &view->after;
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    add_profile_title(summary, "Before: ", before->profile);
    add_profile_title(summary, "After:  ", after->profile);
    if (have_same_caveats(&before->caveats, &after->caveats)) {
        add_caveats(summary, "", &after->caveats);
    } else {
        add_caveats(summary, " (before)", &before->caveats);
        add_caveats(summary, " (after)", &after->caveats);
    }
    double first = before->profile->duration_seconds, second = after->profile->duration_seconds;
    if (!is_per_run && MAX(first, second) > MIN(first, second) * FAIR_RATIO)
        add_block(summary, BLOCK_PARAGRAPH,
                  "Note: the profiles differ in length, and these are counts, not rates");
    if (before->profile->owned_bytes_counted != after->profile->owned_bytes_counted)
        add_warning(summary, "only one profile counts all that objects take from malloc, so their "
                             "bytes cannot be compared");
    else if (!after->profile->owned_bytes_counted &&
             before->profile->buffers_measured != after->profile->buffers_measured)
        add_warning(summary, "only one profile has buffers in its live bytes");
    if (!before->profile->native != !after->profile->native)
        add_block(summary, BLOCK_PARAGRAPH,
                  "Note: only one profile was taken with --native, so malloc is left out");
    if (!view->comparison.compared &&
        (before->profile->contexts.count || after->profile->contexts.count))
        add_block(summary, BLOCK_PARAGRAPH,
                  "Note: these are totals, whatever the number of requests and jobs");
    add_limit_outcome(summary, &view->comparison);
}

static bool add_changes_in_all(const struct sides *sides)
{
    enum rows_grouping by = sides->after->options->by;
    enum rows_order sort = sides->after->options->sort;
    add_totals(sides, false);
    if (by != ROWS_BY_DEFAULT)
        return add_changes(sides, (struct rows_table){false, by, sort, 0});
    bool differ = add_changes(sides, (struct rows_table){false, ROWS_BY_CLASS, sort, 0});
    differ |= add_changes(sides, (struct rows_table){false, by, sort, 0});
    add_changes(sides, (struct rows_table){false, by, ROWS_MOST_SURVIVORS, SURVIVOR_ROWS});
    return differ;
}

void view_profile_diff(struct block *root, const struct diff_view *view)
{
    const struct profile_view *before = &view->before, *after = &view->after;
    const struct sides both = {root, before, after};
    enum rows_grouping by = after->options->by;
    enum rows_order sort = after->options->sort;
    bool have_native = before->profile->native && after->profile->native;
    /* What is live depends on the last GC, not on the number of runs. */
    bool is_per_run = view->comparison.compared &&
                      (sort == ROWS_MOST_ALLOCATED || sort == ROWS_MOST_ALLOCATED_BYTES);
    add_summary(root, view, is_per_run);
    bool differ = is_per_run ? add_changes_per_run(root, view) : add_changes_in_all(&both);
    if (!differ)
        add_block(root, BLOCK_PARAGRAPH, "No row%s differs%s.", have_native ? " of objects" : "",
                  is_per_run ? " in the requests and jobs that both profiles have" : "");
    if (!have_native)
        return;
    add_totals(&both, true);
    if (by == ROWS_BY_DEFAULT) {
        add_changes(&both, (struct rows_table){true, ROWS_BY_CLASS, ROWS_MOST_BYTES, SIZE_MAX});
        add_changes(&both, (struct rows_table){true, by, ROWS_MOST_BYTES, SIZE_MAX});
    } else {
        add_changes(&both, (struct rows_table){true, by, sort, 0});
    }
}
