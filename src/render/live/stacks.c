/* The stacks of one row. They cost more to gather than the table, so they are not refreshed. */
#include "state.h"

#include "memattach/model/source.h"

#define MOST_STACKS 100
#define INNER_FRAMES 4 /* shown besides the application's */
#define INDENT 4
#define WIDEST_METHOD 50

static int compare_paths(const void *left, const void *right, void *order)
{
    const struct selected_path *a = left, *b = right;
    int result = counts_compare(&a->counts, &b->counts, *(enum rows_order *)order);
    return result ? result : COMPARE(a->stack, b->stack);
}

struct error *dashboard_open_stacks(struct dashboard *dashboard, struct profile *whole)
{
    struct sheet *sheet = &dashboard->opened;
    dashboard->pane = PANE_ROWS;
    dashboard->stacks.count = 0;
    sheet_deinit(sheet);
    profile_release(&dashboard->whole);
    dashboard->whole = whole;
    TRY(sheet_init(sheet, dashboard, whole));
    dashboard->opened_row = sheet_followed_row(sheet, dashboard);
    if (!dashboard->opened_row) {
        dashboard_notify(dashboard, "That row has no objects now.");
        return NULL;
    }
    VEC_EACH (path, &sheet->selection.paths)
        if (!counts_are_empty(&path->counts) && sheet_row_of(sheet, path) == dashboard->opened_row)
            TRY(VEC_PUSH(&dashboard->stacks, *path));
    VEC_SORT_WITH(&dashboard->stacks, compare_paths, &sheet->rows.order);
    dashboard->pane = PANE_STACKS;
    dashboard->scrollers[PANE_STACKS].cursor = 0;
    return NULL;
}

static void write_note(struct pager *pager, const char *text)
{
    canvas_put(pager->canvas, pager_next(pager), INDENT, pager->canvas->width, INK_FAINT, "%s",
               text);
}

static void write_gap(struct pager *pager, size_t *skipped)
{
    if (*skipped)
        canvas_put(pager->canvas, pager_next(pager), INDENT, pager->canvas->width, INK_FAINT,
                   "... %s frame%s", figure_count(*skipped).text, plural(*skipped));
    *skipped = 0;
}

static void write_frames(const struct dashboard *dashboard, struct pager *pager,
                         const struct profile_stack *stack)
{
    const struct profile *profile = dashboard->opened.selection.profile;
    struct canvas *canvas = pager->canvas;
    int method_width = MIN(WIDEST_METHOD, (canvas->width - INDENT) * 9 / 20);
    size_t count, skipped = 0;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    for (size_t i = 0; i < count; i++) {
        const struct profile_frame *frame = &profile->frames.items[frames[i]];
        struct source source = source_of(frame->file, profile->directory);
        bool is_own = !frame->is_c && source.origin == SOURCE_APPLICATION;
        if (!is_own && i >= INNER_FRAMES && !dashboard->all_frames) {
            skipped++;
            continue;
        }
        write_gap(pager, &skipped);
        int y = pager_next(pager), x = INDENT + method_width + 2;
        enum ink ink = is_own ? INK_PLAIN : INK_FAINT;
        canvas_put(canvas, y, INDENT, method_width, ink, "%s", profile_frame_name(frame));
        if (frame->is_c)
            canvas_put(canvas, y, x, canvas->width, ink, "(C)");
        else
            canvas_put(canvas, y, x, canvas->width, ink, "%s:%u", source.short_path, frame->line);
    }
    write_gap(pager, &skipped);
    if (!stack)
        write_note(pager,
                   profile->stack_rate ? NO_STACK_TAKEN : "(this profile is taken without stacks)");
    else if (stack->cut)
        write_note(pager, "(cut: the outer frames were not recorded)");
}

static void write_counts(struct pager *pager, const char *lead, bool about,
                         const struct profile_counts *counts)
{
    canvas_put(pager->canvas, pager_next(pager), 0, pager->canvas->width, INK_STRONG,
               "%s%s allocated, %s live (%s), %s survived", lead,
               figure_amount(UNIT_COUNT, (double)counts->allocated, about).text,
               figure_amount(UNIT_COUNT, (double)counts_in_use(counts), about).text,
               figure_amount(UNIT_BYTES, (double)counts_in_use_bytes(counts), about).text,
               figure_amount(UNIT_COUNT, (double)counts_survivors(counts), about).text);
}

static void write_stacks(const struct dashboard *dashboard, struct pager *pager)
{
    const struct row *row = dashboard->opened_row;
    const struct profile *profile = dashboard->opened.selection.profile;
    enum rows_order order = dashboard->opened.rows.order;
    double whole = (double)MAX(1, counts_weight(&row->counts, order));
    write_counts(pager, "In all: ", row->estimated, &row->counts);
    for (size_t i = 0; i < MIN(dashboard->stacks.count, MOST_STACKS); i++) {
        const struct selected_path *path = &dashboard->stacks.items[i];
        char share[40];
        (void)snprintf(share, sizeof(share), "%s: ",
                       figure_share((double)counts_weight(&path->counts, order) / whole).text);
        pager_next(pager);
        write_counts(pager, share, path->estimated, &path->counts);
        if (!row->site)
            canvas_put(pager->canvas, pager_next(pager), INDENT, pager->canvas->width, INK_MEMORY,
                       "%s at %s:%u", path->site->class_name,
                       source_of(path->site->file, profile->directory).short_path,
                       path->site->line);
        /* A borrowed stack has the frames of another request or job. */
        bool is_borrowed = stack_is_borrowed(profile, path);
        if (path->site->context && !is_borrowed && dashboard->opened.rows.by != ROWS_BY_CONTEXT)
            canvas_put(pager->canvas, pager_next(pager), INDENT, pager->canvas->width, INK_MEMORY,
                       "in %s", path->site->context);
        write_frames(dashboard, pager,
                     is_borrowed && dashboard->opened.rows.by == ROWS_BY_CONTEXT ? NULL
                                                                                 : path->stack);
    }
    if (dashboard->stacks.count > MOST_STACKS) {
        pager_next(pager);
        write_note(pager, "(a saved profile has the lighter stacks too)");
    }
}

void draw_stacks(struct dashboard *dashboard, struct canvas *canvas, int y)
{
    static const char *const orders[] = {[ROWS_MOST_ALLOCATED] = "allocated",
                                         [ROWS_MOST_LIVE] = "live",
                                         [ROWS_MOST_BYTES] = "bytes",
                                         [ROWS_MOST_SURVIVORS] = "survived"};
    const struct row *row = dashboard->opened_row;
    canvas_fill(canvas, y, INK_TITLES);
    int x = canvas_put(canvas, y, 0, canvas->width, INK_TITLES,
                       "%s stack%s at %s, by %s: ", figure_count(dashboard->stacks.count).text,
                       plural(dashboard->stacks.count),
                       figure_seconds(dashboard->whole->duration_seconds).text,
                       orders[dashboard->opened.rows.order]);
    canvas_put(canvas, y, x, canvas->width, INK_TITLES, "%s%s%s",
               row->site ? row->site->class_name : "", row->site ? " at " : "", row->name);
    pager_show(dashboard, canvas, y + 1, write_stacks);
}
