/* The tables of a profile. Text has the columns that fit its width, and HTML has all. */
#include "memattach/model/source.h"
#include "parts.h"

#include <ctype.h>
#include <math.h>

#define STACK_FRAMES 12 /* shown of each stack, unless --top is 0 */
#define TIMELINE_STEPS 5

static const struct {
    const char *plural, *column;
} groupings[] = {
    [ROWS_BY_CLASS] = {"Classes", "Class"},
    [ROWS_BY_SITE] = {"Sites", "Site"},
    [ROWS_BY_FILE] = {"Files", "File"},
    [ROWS_BY_GEM] = {"Gems", "Gem"},
    [ROWS_BY_CONTEXT] = {"Requests and jobs", "Request or job"},
    [ROWS_BY_APP] = {"Application lines", "Application line"},
    [ROWS_BY_STACK] = {"Stacks", "Site"},
    [ROWS_BY_DEFAULT] = {"Sites", "Site"},
};

static const struct {
    const char *column, *of_objects, *of_blocks;
} orders[] = {
    [ROWS_MOST_ALLOCATED] = {"Allocated", "objects allocated", "blocks allocated"},
    [ROWS_MOST_LIVE] = {"Live", "live objects", "live blocks"},
    [ROWS_MOST_BYTES] = {"Live bytes", "live bytes", "live bytes"},
    [ROWS_MOST_ALLOCATED_BYTES] = {"Bytes", "bytes allocated", "bytes allocated"},
    [ROWS_MOST_SURVIVORS] = {"Survived", "survivors", "survivors"},
    [ROWS_MOST_AT_PEAK] = {"At the peak", "bytes at the peak", "bytes at the peak"},
};

struct block *begin_rows_table(struct block *parent, struct rows_table spec, const char *measure)
{
    const char *rows =
        spec.is_native && spec.by == ROWS_BY_CLASS ? "Callers" : groupings[spec.by].plural;
    struct block *table =
        spec.is_native ? add_block(parent, BLOCK_TABLE, "Malloc: %c%s, by %s%s", tolower(*rows),
                                   rows + 1, measure, orders[spec.order].of_blocks)
                       : add_block(parent, BLOCK_TABLE, "%s, by %s%s", rows, measure,
                                   orders[spec.order].of_objects);
    table->detail = rows;
    table->table.sorted_by = orders[spec.order].column;
    return table;
}

static void add_gap(struct block *table, size_t *skipped)
{
    if (*skipped)
        row_frame(
            table,
            block_text(table, "... %s frame%s", figure_count(*skipped).text, plural(*skipped)), "");
    *skipped = 0;
}

/* Of a deep stack, half of `most_frames` are the innermost, and half are the application's. */
static void add_stack(struct block *table, const struct profile *profile,
                      const struct profile_stack *stack, size_t most_frames)
{
    size_t count, shown = 0, skipped = 0;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    for (size_t i = 0; i < count; i++) {
        const struct profile_frame *frame = &profile->frames.items[frames[i]];
        struct source source = source_of(frame->file, profile->directory);
        bool is_own = !frame->is_c && source.origin == SOURCE_APPLICATION;
        if (count > most_frames && i >= most_frames / 2 && (shown >= most_frames || !is_own)) {
            skipped++;
            continue;
        }
        add_gap(table, &skipped);
        if (frame->is_c)
            row_frame(table, block_text(table, "%s (C)", profile_frame_name(frame)), "");
        else
            row_frame(table, profile_frame_name(frame),
                      block_text(table, "%s:%u", source.short_path, frame->line));
        shown++;
    }
    add_gap(table, &skipped);
    if (!stack)
        row_frame(table, NO_STACK_TAKEN, "");
    else if (stack->cut)
        row_frame(table, "(cut: the outer frames were not recorded)", "");
}

static void add_caller(struct block *table, const struct profile *profile, const struct row *row)
{
    const char *place = "", *share = "";
    bool estimated = profile->stack_rate != 1 || profile->sample_rate > 1;
    if (row->caller)
        place =
            block_text(table, "%s:%u", source_of(row->caller->file, profile->directory).short_path,
                       row->caller->line);
    if (row->caller && row->caller_share < WHOLE_SHARE)
        share =
            block_text(table, "%s%s", estimated ? "~" : "", figure_share(row->caller_share).text);
    const char *note =
        row->caller ? block_text(table, "%s%sfrom %s", share, *share ? " " : "", place) : "";
    if (table->media & IN_HTML) {
        cell_text(table, "", COLUMN_NOTE, "%s", note);
        column_only_in(table, IN_HTML);
    } else if (*note) {
        row_note(table, "%s", note);
    }
}

void add_row_names(struct block *table, const struct profile_view *view, struct rows_table spec,
                   const struct row *row)
{
    const struct profile *profile = selection_of(view, spec.is_native)->profile;
    const char *class_title = spec.is_native ? "Library!function" : "Class";
    if (row->site)
        cell_text(table, class_title, COLUMN_NAME, "%s", row->site->class_name);
    cell_text(table, spec.by == ROWS_BY_CLASS ? class_title : groupings[spec.by].column,
              COLUMN_NAME, "%s", row->name);
    if (spec.by == ROWS_BY_STACK)
        add_stack(table, profile, row->stack, view->options->top ? STACK_FRAMES : SIZE_MAX);
    else if (row->site)
        add_caller(table, profile, row);
}

static void add_bytes(struct block *table, const char *title, const struct profile_counts *counts,
                      enum rows_order measure)
{
    bool estimated = table->table.estimated;
    table->table.estimated |= counts_are_sampled(counts, measure);
    cell_bytes(table, title, counts_weight(counts, measure));
    table->table.estimated = estimated;
}

/* Beside long names, text has no width for both the survivors and the bytes allocated. */
static void add_counts(struct block *table, const struct profile_counts *counts,
                       struct rows_table spec, bool has_long_names)
{
    bool in_html = table->media & IN_HTML, has_all = in_html || !has_long_names;
    bool shows_survivors = spec.order == ROWS_MOST_SURVIVORS || spec.order == ROWS_MOST_LIVE;
    cell_count(table, spec.is_native && !in_html ? "Blocks" : "Allocated", counts->allocated);
    if (has_all || spec.is_native || !shows_survivors)
        add_bytes(table, "Bytes", counts, ROWS_MOST_ALLOCATED_BYTES);
    cell_count(table, "Live", counts_in_use(counts));
    if (in_html || (!spec.is_native && (has_all || shows_survivors)))
        cell_count(table, "Survived", counts_survivors(counts));
    add_bytes(table, "Live bytes", counts, ROWS_MOST_BYTES);
    if (in_html)
        add_bytes(table, "At the peak", counts, ROWS_MOST_AT_PEAK);
}

/* In text these go below the row, which keeps its width for the name. */
static void add_run_figures(struct block *table, const struct profile_view *view,
                            const struct row *row)
{
    const struct profile_counts *counts = &row->counts;
    const struct profile_context *context = profile_find_context(view->profile, row->name);
    double runs =
        context && profile_context_runs(context) ? (double)profile_context_runs(context) : NAN;
    double bytes = round((double)counts_allocated_bytes(counts) / runs);
    double live = round((double)counts_in_use_bytes(counts) / runs);
    /* A run's peak is of all that it allocated, which a filter does not change. */
    double peak = !context || isnan(runs) || view->options->focus || view->options->ignore
                      ? NAN
                      : (double)MIN(context->largest_peak_bytes, counts_allocated_bytes(counts));
    bool about = table->table.estimated = row->estimated || counts->byte_samples;
    if (table->media & IN_HTML) {
        cell_number(table, "Bytes a run", UNIT_BYTES, bytes);
        column_only_in(table, IN_HTML);
        cell_number(table, "Live bytes a run", UNIT_BYTES, live);
        column_only_in(table, IN_HTML);
        table->table.estimated = true;
        cell_number(table, "Largest peak", UNIT_BYTES, peak);
        column_only_in(table, IN_HTML);
    } else if (!isnan(runs)) {
        row_note(table, "each: %s, %s live%s%s", figure_amount(UNIT_BYTES, bytes, about).text,
                 figure_amount(UNIT_BYTES, live, about).text, isnan(peak) ? "" : "; largest peak ",
                 isnan(peak) ? "" : figure_amount(UNIT_BYTES, peak, true).text);
    }
}

static void add_context_counts(struct block *table, const struct profile_view *view,
                               const struct row *row)
{
    const struct profile_context *context = profile_find_context(view->profile, row->name);
    cell_number(table, "Runs", UNIT_COUNT, context ? (double)context->count : NAN);
    cell_count(table, "Allocated", row->counts.allocated);
    add_bytes(table, "Bytes", &row->counts, ROWS_MOST_ALLOCATED_BYTES);
    if (table->media & IN_HTML)
        cell_count(table, "Live", counts_in_use(&row->counts));
    cell_count(table, "Survived", counts_survivors(&row->counts));
    add_bytes(table, "Live bytes", &row->counts, ROWS_MOST_BYTES);
    add_bytes(table, "At the peak", &row->counts, ROWS_MOST_AT_PEAK);
    add_run_figures(table, view, row);
}

struct block *add_rows_table(struct block *parent, const struct profile_view *view,
                             struct rows_table spec)
{
    AUTO(rows_deinit) struct rows rows = {0};
    block_fail(parent, rows_init(&rows, selection_of(view, spec.is_native), spec.by, spec.order));
    size_t count = parent->document->error ? 0 : rows.list.count;
    while (spec.most && count && !counts_weight(&rows.list.items[count - 1].counts, spec.order))
        count--;
    struct block *table = begin_rows_table(parent, spec, "");
    table->is_prominent = !spec.is_native && spec.by == view->options->by;
    size_t shown = rows_shown(view->options, spec.most ? MIN(spec.most, count) : count);
    for (size_t i = 0, end = table_limit(table, shown, count); i < end; i++) {
        const struct row *row = &rows.list.items[i];
        table_row(table, row->estimated);
        if (spec.order == ROWS_MOST_AT_PEAK) {
            cell_count(table, "Live then", row->counts.peak_live);
            add_bytes(table, "Bytes then", &row->counts, ROWS_MOST_AT_PEAK);
        } else if (spec.by == ROWS_BY_CONTEXT && !spec.is_native) {
            add_context_counts(table, view, row);
        } else {
            add_counts(table, &row->counts, spec, row->site);
        }
        add_row_names(table, view, spec, row);
    }
    link_rows_to_flame(table, view, spec.is_native, &rows);
    return table;
}

const char *memory_title(const struct profile *profile)
{
    return profile_shows_pss(profile) ? "PSS" : "RSS";
}

double latest_rss(const struct profile *profile)
{
    double rss = NAN;
    VEC_EACH (moment, &profile->timeline)
        rss = moment->rss_bytes ? (double)profile_memory_at(profile, moment) : rss;
    return rss;
}

void add_processes_table(struct block *parent, const struct profile_view *view)
{
    struct block *table = add_block(parent, BLOCK_TABLE, "Processes");
    table->table.sorted_by = orders[view->options->sort].column;
    VEC_EACH (each, &view->profile->processes) {
        const struct profile *process = *each;
        AUTO(selection_deinit) struct selection own = {0};
        block_fail(table,
                   selection_init(&own, process, view->options->focus, view->options->ignore));
        table_row(table, own.estimated);
        cell_text(table, "PID", COLUMN_LABEL, "%d", process->pid);
        column_only_in(table, IN_TEXT);
        add_counts(table, &own.totals, (struct rows_table){.order = view->options->sort}, true);
        table->table.estimated = false;
        cell_number(table, "RSS", UNIT_BYTES, latest_rss(process));
        if (table->media & IN_HTML)
            cell_text(table, "PID", COLUMN_LABEL, "%d%s", process->pid,
                      process->ending == PROFILE_NOT_RESTORED ? " (NOT restored)" : "");
        else
            cell_text(table, "Ending", COLUMN_LABEL, "%s", describe_ending(process->ending, true));
        cell_text(table, "Command", COLUMN_NAME, "%s", process->command);
    }
}

void add_lifetimes_table(struct block *parent, const struct profile_view *view)
{
    static const char *const ages[PROFILE_AGES] = {"0 (young)", "1", "2", "3+ (old)"};
    const struct profile_counts *totals = &view->selection.totals;
    struct block *table = add_block(parent, BLOCK_TABLE, "Lifetimes");
    bool known = false;
    for (size_t age = 0; age < PROFILE_AGES; age++)
        known |= totals->freed_by_age[age] || totals->live_by_age[age];
    for (int live = 0; known && live <= 1; live++) {
        table_row(table, view->selection.estimated);
        cell_text(table, "GCs survived", COLUMN_NAME, live ? "Live" : "Freed");
        for (size_t age = 0; age < PROFILE_AGES; age++)
            cell_count(table, ages[age], (live ? totals->live_by_age : totals->freed_by_age)[age]);
    }
}

void add_timeline_table(struct block *parent, const struct profile_view *view)
{
    const struct profile *profile = view->profile;
    struct block *table =
        add_block(parent, BLOCK_TABLE, "Time line%s",
                  view->options->focus || view->options->ignore ? ", of all objects" : "");
    size_t last = profile->timeline.count - 1, steps = MIN(last, TIMELINE_STEPS);
    for (size_t step = 0; profile->timeline.count && step <= steps; step++) {
        const struct profile_moment *moment =
            &profile->timeline.items[step ? last * step / steps : 0];
        table_row(table, false);
        cell_number(table, "Time", UNIT_SECONDS, moment->seconds);
        cell_number(table, memory_title(profile), UNIT_BYTES,
                    moment->rss_bytes ? (double)profile_memory_at(profile, moment) : NAN);
        table->table.estimated = profile->sample_rate > 1;
        cell_count(table, "Allocated", moment->allocated);
        cell_count(table, "Live", moment->live);
        table->table.estimated = false;
        cell_count(table, "Minor GCs", moment->minor_gcs);
        cell_count(table, "Major GCs", moment->major_gcs);
    }
}
