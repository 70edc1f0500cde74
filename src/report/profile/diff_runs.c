/* What changed for each request or job between two profiles. */
#include "parts.h"

#include <math.h>

static const char *percent_text(struct block *block, double share)
{
    if (isinf(share))
        return "new";
    return share == 0 ? "0"
                      : block_text(block, "%+.*f%%", fabs(share) < 0.001 ? 2 : 1, share * 100);
}

void add_limit_outcome(struct block *summary, const struct comparison *comparison)
{
    double limit = comparison->most_increase * 100;
    if (comparison->most_increase < 0)
        return;
    if (!exceeds_limit(comparison, comparison->byte_increase)) {
        add_block(summary, BLOCK_HEADLINE, "Within --max-increase %g%%, %s.", limit,
                  comparison->compared ? "for each request and job" : "in total");
        return;
    }
    size_t others = 0;
    for (size_t i = 1; i < comparison->compared; i++)
        others += exceeds_limit(comparison, comparison->contexts.items[i].byte_increase);
    add_block(summary, BLOCK_HEADLINE, "Over --max-increase %g%%.", limit);
    add_block(summary, BLOCK_PARAGRAPH, "Bytes allocated %s%s: %s%s.",
              comparison->compared ? "by each run of " : "in total",
              comparison->compared ? comparison->contexts.items->name : "",
              percent_text(summary, comparison->byte_increase),
              others ? block_text(summary, ", and %zu more over the limit", others) : "");
}

static void add_bytes(struct block *table, const char *title, const struct context_change *context,
                      const struct profile_counts *counts, uint64_t runs)
{
    table->table.estimated = context->estimated || counts->byte_samples;
    cell_number(table, title, UNIT_BYTES, (double)counts_allocated_bytes(counts) / (double)runs);
}

static void add_runs(struct block *table, const struct context_change *context)
{
    bool has_runs = context->runs_before || context->runs_after;
    cell_text(table, "Runs", COLUMN_LABEL, "%s",
              has_runs ? block_text(table, "%s, %s", figure_count(context->runs_before).text,
                                    figure_count(context->runs_after).text)
                       : "-");
}

static bool add_compared(struct block *root, const struct diff_view *view)
{
    const struct comparison *comparison = &view->comparison;
    struct block *table = add_block(root, BLOCK_TABLE, "Requests and jobs, by change in each run");
    size_t changed = 0, shown = rows_shown(view->after.options, comparison->compared);
    for (size_t i = 0; i < comparison->compared; i++)
        changed += context_has_changed(comparison, &comparison->contexts.items[i]);
    size_t left = table_limit(table, shown, comparison->compared);
    /* One that fell comes before those that did not change. */
    for (int wanted = 1; wanted >= 0; wanted--) {
        for (size_t i = 0; i < comparison->compared && left; i++) {
            const struct context_change *context = &comparison->contexts.items[i];
            if (context_has_changed(comparison, context) != wanted)
                continue;
            left--;
            table_row(table, false);
            add_runs(table, context);
            cell_text(table, "Objects", COLUMN_LABEL, "%s",
                      percent_text(table, wanted ? context->object_increase : 0));
            cell_text(table, "Bytes", COLUMN_LABEL, "%s",
                      percent_text(table, wanted ? context->byte_increase : 0));
            add_bytes(table, "Before", context, &context->before, context->runs_before);
            add_bytes(table, "After", context, &context->after, context->runs_after);
            cell_text(table, "Request or job", COLUMN_NAME, "%s", context->name);
        }
    }
    return changed;
}

static void add_others(struct block *root, const struct diff_view *view)
{
    const struct comparison *comparison = &view->comparison;
    struct block *table =
        add_block(root, BLOCK_TABLE, "Not compared, in total (--no-contexts compares all)");
    size_t count = comparison->contexts.count - comparison->compared;
    for (size_t i = 0, end = table_limit(table, rows_shown(view->after.options, count), count);
         i < end; i++) {
        const struct context_change *context =
            &comparison->contexts.items[comparison->compared + i];
        table_row(table, false);
        add_runs(table, context);
        add_bytes(table, "Before", context, &context->before, 1);
        add_bytes(table, "After", context, &context->after, 1);
        cell_text(table, "Request or job", COLUMN_NAME, "%s", context->name);
    }
}

static bool add_rows(struct block *root, const struct diff_view *view, enum rows_grouping by)
{
    struct rows_table spec = {false, by, view->after.options->sort, 0};
    AUTO(changes_deinit) struct changes changes = {0};
    struct block *table = begin_rows_table(root, spec, "change in ");
    uint64_t runs = view->comparison.runs;
    table->text = block_text(table, "%s in the same %s run%s", table->text, figure_count(runs).text,
                             plural(runs));
    block_fail(table, comparison_changes(&view->comparison, by, spec.order, &changes));
    size_t count = table->document->error ? 0 : changes.list.count;
    for (size_t i = 0, end = table_limit(table, rows_shown(view->after.options, count), count);
         i < end; i++) {
        const struct change *change = &changes.list.items[i];
        table_row(table, change->estimated);
        cell_number(table, "Allocated", UNIT_COUNT_CHANGE,
                    (double)growth_of(change->before->allocated, change->after->allocated));
        table->table.estimated |= change->before->byte_samples || change->after->byte_samples;
        cell_number(table, "Bytes", UNIT_BYTES_CHANGE,
                    (double)growth_of(counts_allocated_bytes(change->before),
                                      counts_allocated_bytes(change->after)));
        add_row_names(table, change->is_gone ? &view->before : &view->after, spec, change->row);
    }
    return count;
}

bool add_changes_per_run(struct block *root, const struct diff_view *view)
{
    enum rows_grouping by = view->after.options->by;
    bool differ = add_compared(root, view);
    if (by == ROWS_BY_DEFAULT)
        differ |= add_rows(root, view, ROWS_BY_CLASS);
    if (by != ROWS_BY_CONTEXT)
        differ |= add_rows(root, view, by);
    add_others(root, view);
    return differ;
}
