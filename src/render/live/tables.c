/* The panes that are tables: the rows, and the workers. */
#include "state.h"

#include "memattach/model/source.h"

#include <string.h>

#define GAP 2
#define MARGIN 1
#define WIDTH_FOR_NOTES 180 /* from here on, a row has its note beside it, not below */
#define NARROWEST_CLASS 10
#define NAMES_WIDTH 28
#define NOTE_WIDTH 60
#define COLUMNS_ALWAYS_WANTED 4
#define EXTRA_NAMES_WIDTH 12 /* before the other columns get any */
/* A trend's least range, as a share of the live objects, so that a few survivors do not fill it. */
#define LEAST_TREND_SHARE 0.25

static const char *const titles[ORDER_COUNT] = {"Objects/s", "Allocated",  "Live",
                                                "Survived",  "Live bytes", "Trend"};

/* A width of 0 hides a column. */
struct columns {
    int x[ORDER_COUNT], width[ORDER_COUNT];
    int names_x;
};

static struct figure figure_in(const struct dashboard *dashboard, const struct line *line,
                               enum order column)
{
    const struct profile_counts *counts = &line->row->counts;
    double amount = column == ORDER_RATE
                        ? line->rate
                        : (double)counts_weight(counts, order_for_rows(dashboard, column));
    return figure_amount(column == ORDER_BYTES ? UNIT_BYTES : UNIT_COUNT, amount,
                         line->row->estimated || (column == ORDER_BYTES && counts->byte_samples));
}

/* On a narrow screen, columns give way to the names, but never the one that gives the order. */
static struct columns choose_columns(const struct dashboard *dashboard, int width,
                                     const struct line *first, const struct line *end)
{
    static const enum order by_need[] = {ORDER_LIVE,  ORDER_RATE,      ORDER_BYTES,
                                         ORDER_TREND, ORDER_ALLOCATED, ORDER_SURVIVED};
    struct columns columns = {.width = {9, 9, 7, 8, 10, TREND_WIDTH}, .names_x = MARGIN};
    for (const struct line *line = first; line < end; line++)
        for (enum order i = 0; i < ORDER_TREND; i++)
            columns.width[i] =
                MAX(columns.width[i], (int)strlen(figure_in(dashboard, line, i).text));
    int space = width - MARGIN - NAMES_WIDTH - columns.width[dashboard->order] - GAP;
    for (size_t i = 0; i < COUNT_OF(by_need); i++) {
        int *column = &columns.width[by_need[i]];
        if (by_need[i] == dashboard->order)
            continue;
        space -= *column + 1;
        *column = space >= (i < COLUMNS_ALWAYS_WANTED ? 0 : EXTRA_NAMES_WIDTH) ? *column : 0;
    }
    if (dashboard->native)
        columns.width[ORDER_SURVIVED] = 0;
    int gap = space >= NAMES_WIDTH / 2 ? GAP : 1;
    for (enum order i = 0; i < ORDER_COUNT; i++) {
        columns.x[i] = columns.names_x;
        columns.names_x += columns.width[i] ? columns.width[i] + gap : 0;
    }
    return columns;
}

/* The class column gets what it needs, up to what the sites leave or else a third of the width. */
static int class_width(const struct canvas *canvas, int space, const struct line *first,
                       const struct line *end)
{
    int classes = (int)strlen("Caller"), sites = 0;
    for (const struct line *line = first; line < end; line++) {
        classes = MAX(classes, canvas_measure(canvas, line->row->site->class_name));
        sites = MAX(sites, canvas_measure(canvas, line->row->name));
    }
    return MIN(classes, MAX(MAX(space / 3, NARROWEST_CLASS), space - sites - 1));
}

static enum ink start_line(struct canvas *canvas, int y, bool has_cursor)
{
    if (!has_cursor)
        return INK_PLAIN;
    canvas_fill(canvas, y, INK_CURSOR);
    canvas_put(canvas, y, 0, 1, INK_CURSOR, ">");
    return INK_CURSOR;
}

static void draw_titles(const struct dashboard *dashboard, struct canvas *canvas, int y,
                        const struct columns *columns, int name_x)
{
    static const char *const names[] = {[ROWS_BY_SITE] = "Site",
                                        [ROWS_BY_FILE] = "File",
                                        [ROWS_BY_GEM] = "Gem",
                                        [ROWS_BY_CONTEXT] = "Request or job",
                                        [ROWS_BY_APP] = "Application line"};
    canvas_fill(canvas, y, INK_TITLES);
    for (enum order i = 0; i < ORDER_COUNT; i++) {
        bool sorted = i == dashboard->order;
        const char *title = i == ORDER_RATE && dashboard->native ? "Blocks/s" : titles[i];
        const char *mark = canvas->unicode ? "▾" : "*";
        int x = columns->x[i] + (i == ORDER_TREND ? 0 : columns->width[i] - (int)strlen(title));
        if (columns->width[i])
            canvas_put(canvas, y, x, canvas->width, sorted ? INK_SORTED : INK_TITLES, "%s%s", title,
                       sorted ? mark : "");
    }
    const char *class_title = dashboard->native ? "Caller" : "Class";
    if (dashboard->by == ROWS_BY_SITE)
        canvas_put(canvas, y, columns->names_x, canvas->width, INK_TITLES, "%s", class_title);
    canvas_put(canvas, y, name_x, canvas->width, INK_TITLES, "%s",
               dashboard->by == ROWS_BY_CLASS ? class_title : names[dashboard->by]);
}

/* Null unless the row is a request or job that has run. */
static const struct profile_context *context_of(const struct dashboard *dashboard,
                                                const struct row *row)
{
    const struct profile_context *context =
        dashboard->by == ROWS_BY_CONTEXT
            ? profile_find_context(dashboard_subject(dashboard, dashboard->profile), row->name)
            : NULL;
    return context && context->count ? context : NULL;
}

static bool has_note_below(const struct dashboard *dashboard, const struct canvas *canvas,
                           const struct line *line)
{
    return canvas->width < WIDTH_FOR_NOTES &&
           (line->row->caller || context_of(dashboard, line->row));
}

/* The application's line behind a site, or the runs of a context. */
static void draw_note(const struct dashboard *dashboard, struct canvas *canvas, int y, int x,
                      enum ink ink, const struct row *row)
{
    const struct profile *profile = dashboard->sheet.selection.profile;
    const struct profile_context *context = context_of(dashboard, row);
    if (context) {
        double each =
            (double)counts_allocated_bytes(&row->counts) / (double)profile_context_runs(context);
        canvas_put(
            canvas, y, x, canvas->width, ink, "%s run%s, %s each",
            figure_count(context->count).text, plural(context->count),
            figure_amount(UNIT_BYTES, each, row->estimated || row->counts.byte_samples).text);
    } else if (row->caller) {
        if (row->caller_share < WHOLE_SHARE)
            x = canvas_put(canvas, y, x, canvas->width, ink, "%s%s ",
                           profile->stack_rate != 1 || profile->sample_rate > 1 ? "~" : "",
                           figure_share(row->caller_share).text);
        canvas_put(canvas, y, x, canvas->width, ink, "from %s:%u",
                   source_of(row->caller->file, profile->directory).short_path, row->caller->line);
    }
}

/* Shows as many rows as fit in `height` lines with their notes. */
static void fit_rows(struct dashboard *dashboard, const struct canvas *canvas, int height)
{
    struct scroller *scroller = &dashboard->scrollers[PANE_ROWS], tried;
    for (int visible = height;; visible--) {
        tried = *scroller;
        scroller_fit(&tried, dashboard->lines.count, visible);
        int needed = 0;
        for (size_t i = tried.first; i < MIN(tried.first + tried.visible, tried.count); i++)
            needed += 1 + has_note_below(dashboard, canvas, &dashboard->lines.items[i]);
        if (needed <= height || visible <= 1)
            break;
    }
    *scroller = tried;
}

void draw_rows(struct dashboard *dashboard, struct canvas *canvas, int y)
{
    struct scroller *scroller = &dashboard->scrollers[PANE_ROWS];
    if (!dashboard->lines.count) {
        bool is_idle = counts_are_empty(&dashboard->sheet.selection.profile->totals);
        canvas_put(canvas, y + 1, MARGIN, canvas->width, INK_FAINT,
                   is_idle ? "Nothing has been allocated since the attach." : "Nothing matches.");
        return;
    }
    fit_rows(dashboard, canvas, canvas->height - y - 1);
    const struct line *first = dashboard->lines.items + scroller->first;
    const struct line *end = first + MIN(scroller->visible, scroller->count - scroller->first);
    struct columns columns = choose_columns(dashboard, canvas->width, first, end);
    int name_x = columns.names_x;
    if (dashboard->by == ROWS_BY_SITE)
        name_x += class_width(canvas, canvas->width - name_x, first, end) + 1;
    draw_titles(dashboard, canvas, y++, &columns, name_x);

    for (const struct line *line = first; line < end; line++, y++) {
        enum ink ink = start_line(canvas, y, line == dashboard->lines.items + scroller->cursor);
        for (enum order i = 0; i < ORDER_TREND; i++)
            canvas_put_right(canvas, y, columns.x[i], columns.width[i], ink,
                             figure_in(dashboard, line, i).text);
        if (columns.width[ORDER_TREND]) /* in reverse, bars would hang from the top */
            draw_trend(canvas, y, columns.x[ORDER_TREND], INK_MEMORY, line->minima,
                       subject_track(dashboard)->points, 0,
                       (double)counts_weight(&line->row->counts,
                                             dashboard->native ? ROWS_MOST_BYTES : ROWS_MOST_LIVE) *
                           LEAST_TREND_SHARE);
        if (line->row->site)
            canvas_put(canvas, y, columns.names_x, name_x - columns.names_x - 1, ink, "%s",
                       line->row->site->class_name);
        int x = canvas_put(canvas, y, name_x, canvas->width, ink, "%s", line->row->name) + GAP;
        if (has_note_below(dashboard, canvas, line))
            draw_note(dashboard, canvas, ++y,
                      MIN(columns.names_x, MAX(canvas->width - NOTE_WIDTH, MARGIN)), INK_FAINT,
                      line->row);
        else
            draw_note(dashboard, canvas, y, x, ink == INK_CURSOR ? ink : INK_FAINT, line->row);
    }
}

#define WORKER_FORMAT "%7s %10s %11s %10s %*s "

static void draw_rss_trend(struct canvas *canvas, int y, int x, const struct track *track)
{
    double start = track->samples.items->seconds, span = track_latest(track)->seconds - start;
    double values[TREND_WIDTH], least = track_latest(track)->rss_bytes;
    for (size_t i = 0; i < TREND_WIDTH; i++) {
        values[i] = track_at(track, start + span * (double)i / (TREND_WIDTH - 1)).rss_bytes;
        least = MIN(least, values[i]);
    }
    draw_trend(canvas, y, x, INK_MEMORY, values, TREND_WIDTH, least, LEAST_RSS_RANGE);
}

void draw_workers(struct dashboard *dashboard, struct canvas *canvas, int y)
{
    const struct profile *sum = dashboard->profile;
    struct scroller *scroller = &dashboard->scrollers[PANE_WORKERS];
    int width = canvas->width;
    scroller_fit(scroller, sum->processes.count + 1, canvas->height - y - 1);
    canvas_fill(canvas, y, INK_TITLES);
    canvas_put(canvas, y++, MARGIN, width, INK_TITLES, WORKER_FORMAT "Command", "PID", "Objects/s",
               "Live", "RSS", -TREND_WIDTH, "Trend");
    for (size_t i = scroller->first; i < scroller->count && y < canvas->height; i++, y++) {
        const struct profile *process = i ? sum->processes.items[i - 1] : sum;
        const struct track *track =
            history_find(&dashboard->history, i ? identity_of(process) : (struct identity){0});
        bool about = process->sample_rate > 1 || dashboard->sheet.selection.estimated;
        char pid[16] = "all";
        if (i)
            (void)snprintf(pid, sizeof(pid), "%d", process->pid);
        enum ink ink = start_line(canvas, y, i == scroller->cursor);
        int x = canvas_put(
            canvas, y, MARGIN, width, ink, WORKER_FORMAT, pid,
            figure_amount(UNIT_COUNT, track->rate, about).text,
            figure_amount(UNIT_COUNT, track_latest(track)->live, about).text,
            track->is_pss ? "see PSS"
                          : figure_amount(UNIT_BYTES, track_latest(track)->rss_bytes, false).text,
            TREND_WIDTH, "");
        if (x < width)
            draw_rss_trend(canvas, y, x - TREND_WIDTH - 1, track);
        if (i)
            canvas_put(canvas, y, x, width, ink, "%s%s",
                       process->ending == PROFILE_RUNNING ? "" : "(ended) ", process->command);
    }
}
