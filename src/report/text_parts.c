#include "text_parts.h"

#include "memattach/base/scope.h"
#include "memattach/model/source.h"

#include <string.h>

#define METHOD_WIDTH 44

static const struct {
    const char *plural, *column;
} groupings[] = {
    [ROWS_BY_CLASS] = {"Classes", "Class"}, [ROWS_BY_SITE] = {"Sites", "Site"},
    [ROWS_BY_FILE] = {"Files", "File"},     [ROWS_BY_GEM] = {"Gems", "Gem"},
    [ROWS_BY_STACK] = {"Stacks", "Site"},
};

void text_title(struct page *page, const char *prefix, const struct profile *profile)
{
    char who[48];
    if (profile->processes.count)
        (void)snprintf(who, sizeof(who), "%zu processes", profile->processes.count);
    else
        (void)snprintf(who, sizeof(who), "PID %d", profile->pid);
    char start[160];
    (void)snprintf(start, sizeof(start), "%s%s, Ruby %.32s, %s%s", prefix, who,
                   profile->ruby_version, figure_seconds(profile->duration_seconds).text,
                   *profile->command ? ": " : "");
    int room = page->width - (int)strlen(start);
    AUTO_FREE char *command = layout_fit(profile->command, MAX(room, 0));
    page_line(page, STYLE_HEADING, "%s%s", start, command ? command : "");
}

void text_caveats(struct page *page, const char *prefix, const struct caveats *caveats)
{
    VEC_EACH (caveat, caveats)
        page_paragraph(page, caveat->is_warning ? STYLE_WARNING : STYLE_PLAIN, "%s%s: %s",
                       caveat->is_warning ? "Warning" : "Note", prefix, caveat->text);
}

const char *text_order_name(enum rows_order order)
{
    static const char *const names[] = {
        [ROWS_MOST_ALLOCATED] = "objects allocated",
        [ROWS_MOST_LIVE] = "live objects",
        [ROWS_MOST_BYTES] = "live bytes",
        [ROWS_MOST_SURVIVORS] = "survivors",
        [ROWS_MOST_AT_PEAK] = "bytes at the peak",
    };
    return names[order];
}

void text_heading(struct page *page, enum rows_grouping by, const char *order, size_t shown,
                  size_t count)
{
    page_blank(page);
    if (shown < count)
        page_line(page, STYLE_HEADING, "%s, by %s (%s of %s)", groupings[by].plural, order,
                  figure_count(shown).text, figure_count(count).text);
    else
        page_line(page, STYLE_HEADING, "%s, by %s", groupings[by].plural, order);
}

size_t text_rows_to_show(const struct view *view, const struct rows *rows, size_t most,
                         size_t *count)
{
    *count = rows->list.count;
    while (most && *count && !counts_weight(&rows->list.items[*count - 1].counts, rows->order))
        --*count;
    size_t shown = most ? MIN(*count, most) : *count;
    return view->options->top ? MIN(shown, view->options->top) : shown;
}

void text_name_columns(struct table *table, enum rows_grouping by)
{
    if (by == ROWS_BY_SITE || by == ROWS_BY_STACK)
        table_column(table, COLUMN_NAME, "Class");
    table_column(table, COLUMN_NAME, groupings[by].column);
}

void text_name_cells(struct table *table, const struct row *row)
{
    if (row->site)
        table_cell(table, "%s", row->site->class_name);
    table_cell(table, "%s", row->name);
}

static void note_frame(struct table *table, const struct profile *profile,
                       const struct profile_frame *frame)
{
    const char *name = profile_frame_name(frame);
    if (frame->is_c) {
        table_note(table, 0, "%s (C)", name);
        return;
    }
    AUTO_FREE char *method = layout_fit(name, METHOD_WIDTH);
    int padding = method ? METHOD_WIDTH - layout_width(method) : 0;
    AUTO_FREE char *path = layout_fit(source_of(frame->file, profile->directory).short_path,
                                      PAGE_WIDTH - METHOD_WIDTH - (int)strlen("      :1234"));
    table_note(table, 0, "%s%*s  %s:%u", method ? method : "", padding, "", path ? path : "",
               frame->line);
}

static void note_gap(struct table *table, size_t *skipped)
{
    if (*skipped)
        table_note(table, 0, "... %s frame%s", figure_count(*skipped).text,
                   *skipped > 1 ? "s" : "");
    *skipped = 0;
}

/* Of a deep stack, half the room goes to the innermost frames and half to the application's. */
static void note_stack(struct table *table, const struct profile *profile,
                       const struct profile_stack *stack, size_t most_frames)
{
    size_t count, shown = 0, skipped = 0;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    for (size_t i = 0; i < count; i++) {
        const struct profile_frame *frame = &profile->frames.items[frames[i]];
        bool wanted = !most_frames || count <= most_frames || i < most_frames / 2 ||
                      (shown < most_frames && !frame->is_c &&
                       source_of(frame->file, profile->directory).origin == SOURCE_APPLICATION);
        if (!wanted) {
            skipped++;
            continue;
        }
        note_gap(table, &skipped);
        note_frame(table, profile, frame);
        shown++;
    }
    note_gap(table, &skipped);
    if (!stack)
        table_note(table, 0, "(no stack was taken)");
    else if (stack->cut)
        table_note(table, 0, "(cut: the outer frames were not recorded)");
}

void text_row_notes(struct table *table, const struct profile *profile, const struct rows *rows,
                    const struct row *row, size_t most_frames)
{
    if (rows->by == ROWS_BY_STACK) {
        note_stack(table, profile, row->stack, most_frames);
    } else if (row->caller) {
        bool estimated = profile->stack_rate != 1 || profile->sample_rate > 1;
        char share[48] = "";
        if (row->caller_share < 0.995)
            (void)snprintf(share, sizeof(share), "%s%s ", estimated ? "~" : "",
                           figure_share(row->caller_share).text);
        table_note(table, table->column_count - 1, "%sfrom %s:%u", share,
                   source_of(row->caller->file, profile->directory).short_path, row->caller->line);
    }
}

void text_count_cell(struct table *table, bool estimated, uint64_t count)
{
    table_cell(table, "%s%s", estimated && count ? "~" : "", figure_count(count).text);
}

void text_bytes_cell(struct table *table, bool estimated, uint64_t bytes)
{
    table_cell(table, "%s%s", estimated && bytes ? "~" : "", figure_bytes(bytes).text);
}

uint64_t text_rate(uint64_t count, double seconds)
{
    return seconds > 0 ? (uint64_t)MIN((double)count / seconds + 0.5, 1e18) : 0;
}
