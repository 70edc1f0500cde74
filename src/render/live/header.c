/* The lines above every pane: who, the charts, the totals and any warning. */
#include "state.h"

#include <string.h>

#define MOST_WARNINGS 2
#define LINES_FOR_TOTALS 5

static void draw_title(const struct dashboard *dashboard, struct canvas *canvas)
{
    const struct profile *sum = dashboard->profile, *subject = dashboard_subject(dashboard, sum);
    const char *state = dashboard->paused ? " PAUSED " : "";
    int space = canvas->width - (int)strlen(state), x;
    if (subject->processes.count)
        x = canvas_put(canvas, 0, 0, space, INK_STRONG, "%zu processes", sum->processes.count);
    else
        x = canvas_put(canvas, 0, 0, space, INK_STRONG, "PID %d", subject->pid);
    if (subject != sum)
        x = canvas_put(canvas, 0, x, space - x, INK_STRONG, " (%zu of %zu%s)",
                       subject_index(dashboard), sum->processes.count,
                       subject->ending == PROFILE_RUNNING ? "" : ", ended");
    x = canvas_put(canvas, 0, x, space - x, INK_PLAIN, "  Ruby %s  %s", subject->ruby_version,
                   figure_seconds(dashboard->seconds).text);
    canvas_put(canvas, 0, x + 2, space - x - 2, INK_FAINT, "%s", subject->command);
    canvas_put_right(canvas, 0, 0, canvas->width, INK_SORTED, state);
}

static void draw_totals(const struct dashboard *dashboard, struct canvas *canvas, int y)
{
    const struct selection *selection = &dashboard->sheet.selection;
    const struct report_options *options = dashboard->options;
    const struct profile_counts *totals = &selection->totals;
    bool about = selection->estimated;
    int width = canvas->width;
    int x = canvas_put(canvas, y, 0, width, INK_PLAIN, "%s%s allocated, %s live (%s)",
                       dashboard->native ? "Malloc: " : "",
                       figure_amount(UNIT_COUNT, (double)totals->allocated, about).text,
                       figure_amount(UNIT_COUNT, (double)counts_in_use(totals), about).text,
                       figure_amount(UNIT_BYTES, (double)counts_in_use_bytes(totals),
                                     about || totals->byte_samples)
                           .text);
    const struct track *blocks = history_find(&dashboard->native_history, dashboard->subject);
    if (blocks && !dashboard->native)
        x = canvas_put(canvas, y, x, width, INK_PLAIN, "; malloc %s",
                       figure_amount(UNIT_BYTES, track_latest(blocks)->live_bytes, false).text);
    if (dashboard->context)
        x = canvas_put(canvas, y, x + 2, width, INK_WARNING, "in %s", dashboard->context);
    if (*dashboard->filter)
        x = canvas_put(canvas, y, x + 2, width, INK_WARNING, "/%s", dashboard->filter);
    if (options->focus)
        x = canvas_put(canvas, y, x + 2, width, INK_WARNING, "--focus %s", options->focus);
    if (options->ignore)
        x = canvas_put(canvas, y, x + 2, width, INK_WARNING, "--ignore %s", options->ignore);

    char place[80];
    int length = snprintf(place, sizeof(place), "row %s of %s",
                          figure_count(dashboard->scrollers[PANE_ROWS].cursor + 1).text,
                          figure_count(dashboard->sheet.rows.list.count).text);
    if (dashboard->pane == PANE_ROWS && dashboard->lines.count && x + length < width)
        canvas_put_right(canvas, y, 0, width, INK_FAINT, place);
}

/* On a short screen, the charts shrink to leave the table its lines. Below 0, the charts have no
 * titles either. */
static int chart_height(int lines)
{
    return lines >= 39   ? 6
           : lines >= 29 ? 4
           : lines >= 21 ? 3
           : lines >= 15 ? 1
           : lines >= 7  ? 0
                         : -1;
}

int draw_header(const struct dashboard *dashboard, struct canvas *canvas)
{
    int y = 1, height = chart_height(canvas->height), warnings = 0;
    draw_title(dashboard, canvas);
    if (dashboard->pane == PANE_HELP)
        return y;
    if (dashboard->pane != PANE_STACKS && height >= 0) {
        draw_charts(subject_track(dashboard), canvas, y, height,
                    dashboard->sheet.selection.estimated);
        y += height ? height + 2 : 1;
    }
    if (dashboard->pane != PANE_STACKS && canvas->height >= LINES_FOR_TOTALS)
        draw_totals(dashboard, canvas, y++);
    VEC_EACH (caveat, &dashboard->caveats) {
        if (!caveat->is_warning || warnings++ >= MOST_WARNINGS)
            continue;
        /* The start of a warning says most, and the help pane has all of it. */
        int space = MAX(0, canvas->width - (int)strlen("Warning: ... (?)"));
        canvas_put(canvas, y++, 0, canvas->width, INK_WARNING, "Warning: %.*s%s", space,
                   caveat->text, strlen(caveat->text) > (size_t)space ? "... (?)" : "");
    }
    return y;
}
