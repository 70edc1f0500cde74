#pragma once

#include "history.h"

#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/render/dashboard.h"
#include "memattach/report/figure.h"
#include "memattach/report/profile_view.h"

#define TEXT_BYTES 256
#define TREND_WIDTH 8
/* The least range of an RSS chart, so that a few more pages do not look like a leak. */
#define LEAST_RSS_RANGE (1024.0 * 1024)

enum pane {
    PANE_ROWS,
    PANE_STACKS,
    PANE_WORKERS,
    PANE_HELP,
};

/* In the order of the columns. */
enum order {
    ORDER_RATE,
    ORDER_ALLOCATED,
    ORDER_LIVE,
    ORDER_SURVIVED,
    ORDER_BYTES,
    ORDER_TREND,
    ORDER_COUNT,
};

enum prompt {
    PROMPT_NONE,
    PROMPT_FILTER,
    PROMPT_SAVE,
};

/* A profile as the options, the filter and the grouping leave it. */
struct sheet {
    struct selection selection;
    struct rows rows;
};

struct line {
    const struct row *row;
    double rate, minima[TREND_POINTS];
    double weight; /* in the current sort order */
};

/* A position in a list of which `visible` items fit on the screen. */
struct scroller {
    size_t cursor, first, count, visible;
};

struct dashboard {
    const struct report_options *options;
    struct history history, native_history;
    struct profile *profile; /* null until the first */
    double seconds;

    enum pane pane;
    enum order order;
    enum rows_grouping by;
    struct identity subject;
    bool paused, all_frames;
    bool native; /* the view shows malloc blocks, not objects */
    enum prompt prompt;
    char filter[TEXT_BYTES], file_name[TEXT_BYTES], message[2 * TEXT_BYTES];
    char *context; /* the only one that is shown, as a row names it; null for all */
    struct scroller scrollers[PANE_HELP + 1];
    struct VEC(char) followed; /* the key of the row that the cursor stays on; may be empty */

    /* Derived from the above by lines_update(). */
    struct sheet sheet;
    struct caveats caveats;
    struct VEC(struct line) lines;

    /* What was there when a row was opened. */
    struct profile *whole;
    struct sheet opened;
    struct VEC(struct selected_path) stacks;
    const struct row *opened_row;
};

/* lines.c */
MUST_CHECK struct error *sheet_init(struct sheet *sheet, const struct dashboard *dashboard,
                                    const struct profile *profile);
void sheet_deinit(struct sheet *sheet);
const struct row *sheet_row_of(const struct sheet *sheet, const struct selected_path *path);
/* The row that the cursor stays on, or null. */
const struct row *sheet_followed_row(const struct sheet *sheet, const struct dashboard *dashboard);
MUST_CHECK struct error *lines_update(struct dashboard *dashboard);
/* Keeps the cursor on the row that it is on now, wherever that moves. */
MUST_CHECK struct error *lines_follow(struct dashboard *dashboard);
/* The nearest order that rows have; they have none for rates and trends. */
enum rows_order order_for_rows(const struct dashboard *dashboard, enum order order);

/* dashboard.c */
const struct track *subject_track(const struct dashboard *dashboard);
/* Among the sum, which is 0, and its processes. */
size_t subject_index(const struct dashboard *dashboard);
/* Brings the cursor within the list and onto the screen. */
void scroller_fit(struct scroller *scroller, size_t count, int visible);

/* Each draws from line `y` down. The header returns the line after it. */
int draw_header(const struct dashboard *dashboard, struct canvas *canvas);
void draw_rows(struct dashboard *dashboard, struct canvas *canvas, int y);
void draw_workers(struct dashboard *dashboard, struct canvas *canvas, int y);
void draw_stacks(struct dashboard *dashboard, struct canvas *canvas, int y);
void draw_help(struct dashboard *dashboard, struct canvas *canvas, int y);

/* charts.c */
void draw_charts(const struct track *track, struct canvas *canvas, int y, int height,
                 bool estimated);
/* A line of TREND_WIDTH columns, from `least` up to the most of the values. */
void draw_trend(struct canvas *canvas, int y, int x, enum ink ink, const double *values,
                size_t count, double least, double least_range);

/* pager.c: a pane of text that scrolls. Every line is counted, and the visible ones are drawn. */
struct pager {
    struct canvas *canvas;
    int top;
    size_t first, count;
};

/* The screen line of the next line of text, or -1, where a canvas draws nothing. */
int pager_next(struct pager *pager);
void pager_show(struct dashboard *dashboard, struct canvas *canvas, int y,
                void (*write)(const struct dashboard *, struct pager *));
