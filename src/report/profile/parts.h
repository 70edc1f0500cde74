/* What the views of a profile, of two profiles and of a verdict share. */
#pragma once

#include "memattach/report/views.h"

#define SURVIVOR_ROWS 20
#define CHART_MOST_LINES 16

/* One table of a selection's rows, whether these count objects or malloc blocks. */
struct rows_table {
    bool is_native;
    enum rows_grouping by;
    enum rows_order order;
    /* 0 for a table that --top alone limits. One with a limit of its own is an extra, and leaves
     * out the rows that have nothing to show in its order. */
    size_t most;
};

static inline const struct selection *selection_of(const struct profile_view *view, bool is_native)
{
    return is_native ? &view->native : &view->selection;
}

/* tables.c */
/* An empty table, headed as in "Sites, by `measure` live bytes". */
struct block *begin_rows_table(struct block *parent, struct rows_table spec, const char *measure);
/* The last cells of a row, which say what it stands for, and below them its caller or stack. */
void add_row_names(struct block *table, const struct profile_view *view, struct rows_table spec,
                   const struct row *row);
struct block *add_rows_table(struct block *parent, const struct profile_view *view,
                             struct rows_table spec);
void add_processes_table(struct block *parent, const struct profile_view *view);
void add_lifetimes_table(struct block *parent, const struct profile_view *view);
void add_timeline_table(struct block *parent, const struct profile_view *view);
/* The latest RSS that the time line has, or NAN. */
double latest_rss(const struct profile *profile);
/* "PSS" if latest_rss() is that, else "RSS". */
const char *memory_title(const struct profile *profile);

/* graphs.c */
void add_timeline_charts(struct block *parent, const struct profile *profile);
MUST_CHECK struct error *add_stacks_flame(struct block *parent, const struct profile_view *view,
                                          bool is_native);
/* Lets a page show each row of a table in that flame graph. */
void link_rows_to_flame(struct block *table, const struct profile_view *view, bool is_native,
                        const struct rows *rows);

/* diff_runs.c */
/* The tables that compare two profiles for each request or job. Returns whether anything differs.
 */
bool add_changes_per_run(struct block *root, const struct diff_view *view);
/* With --max-increase, whether that was exceeded, and by what. */
void add_limit_outcome(struct block *summary, const struct comparison *comparison);

/* headline.c */
/* The sentence that opens a page: how many objects survived, and the line that made most. */
void add_profile_headline(struct block *summary, const struct selection *selection);

/* report.c */
/* "PID 4121, Ruby 3.1.2, 15.0 s", or "3 processes, ..." if `processes` is not 0. */
const char *describe_run(struct block *block, int pid, uint64_t processes, const char *ruby_version,
                         double seconds);
/* That and the command, as a headline in text and as the title of a page. */
void add_profile_title(struct block *parent, const char *prefix, const struct profile *profile);
void add_caveats(struct block *parent, const char *qualifier, const struct caveats *caveats);
/* What a page has below its summary: the charts, flame graphs, tables and footnotes. */
void add_profile_page(struct block *root, const struct profile_view *view);
/* "was restored", or in one word, for each ending. */
const char *describe_ending(enum profile_ending ending, bool briefly);
