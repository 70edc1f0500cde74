/* From a profile to the lines of the table: filtered, grouped, with their histories, and sorted. */
#include "state.h"

#include "memattach/model/source.h"

#include <limits.h>
#include <regex.h>
#include <string.h>

/* An incomplete regular expression, as while it is typed, still matches as plain text. */
struct filter {
    const char *text;
    bool inverted, compiled;
    regex_t regex;
};

static bool matches(const struct filter *filter, const char *name)
{
    return strcasestr(name, filter->text) ||
           (filter->compiled && !regexec(&filter->regex, name, 0, NULL, 0));
}

static bool lets_through(const struct filter *filter, const struct profile *profile,
                         const struct profile_site *site)
{
    char place[PATH_MAX + 16], owner[NAME_MAX + 1];
    struct source source = source_of(site->file, profile->directory);
    (void)snprintf(place, sizeof(place), "%s:%u", source.short_path, site->line);
    (void)snprintf(owner, sizeof(owner), "%.*s", source.owner_length, source.owner);
    bool matched = matches(filter, site->class_name) || matches(filter, place) ||
                   !strcasecmp(owner, filter->text);
    return matched != filter->inverted;
}

static struct error *narrow(struct selection *selection, const char *text)
{
    const struct profile *profile = selection->profile;
    struct filter filter = {.text = text + (*text == '!'), .inverted = *text == '!'};
    if (!*filter.text)
        return NULL;
    AUTO_FREE bool *kept = NULL;
    TRY(ALLOCATE(kept, profile->sites.count));
    filter.compiled = !regcomp(&filter.regex, filter.text, REG_EXTENDED | REG_ICASE | REG_NOSUB);
    size_t sites = 0, paths = 0;
    selection->totals = (struct profile_counts){0};
    VEC_EACH (chosen, &selection->sites) {
        if (!lets_through(&filter, profile, chosen->site))
            continue;
        kept[chosen->site - profile->sites.items] = true;
        profile_counts_add(&selection->totals, &chosen->counts);
        selection->sites.items[sites++] = *chosen;
    }
    VEC_EACH (path, &selection->paths)
        if (kept[path->site - profile->sites.items])
            selection->paths.items[paths++] = *path;
    selection->sites.count = sites;
    selection->paths.count = paths;
    if (filter.compiled)
        regfree(&filter.regex);
    return NULL;
}

enum rows_order order_for_rows(const struct dashboard *dashboard, enum order order)
{
    static const enum rows_order nearest[ORDER_COUNT] = {
        [ORDER_RATE] = ROWS_MOST_ALLOCATED, [ORDER_ALLOCATED] = ROWS_MOST_ALLOCATED,
        [ORDER_LIVE] = ROWS_MOST_LIVE,      [ORDER_SURVIVED] = ROWS_MOST_SURVIVORS,
        [ORDER_BYTES] = ROWS_MOST_BYTES,    [ORDER_TREND] = ROWS_MOST_SURVIVORS,
    };
    return dashboard->native && order == ORDER_TREND ? ROWS_MOST_BYTES : nearest[order];
}

struct error *sheet_init(struct sheet *sheet, const struct dashboard *dashboard,
                         const struct profile *profile)
{
    const struct profile *subject = dashboard_subject(dashboard, profile);
    TRY(selection_init(&sheet->selection,
                       dashboard->native && subject->native ? subject->native : subject,
                       dashboard->options->focus, dashboard->options->ignore));
    TRY(narrow(&sheet->selection, dashboard->filter));
    return rows_init(&sheet->rows, &sheet->selection, dashboard->by,
                     order_for_rows(dashboard, dashboard->order));
}

void sheet_deinit(struct sheet *sheet)
{
    rows_deinit(&sheet->rows);
    selection_deinit(&sheet->selection);
    *sheet = (struct sheet){0};
}

const struct row *sheet_row_of(const struct sheet *sheet, const struct profile_site *site)
{
    uint32_t key = sheet->rows.key_of_site[site - sheet->selection.profile->sites.items];
    return &sheet->rows.list.items[sheet->rows.position_of_key[key]];
}

static void add_histories(struct dashboard *dashboard, const struct track *track)
{
    const struct sheet *sheet = &dashboard->sheet;
    VEC_EACH (chosen, &sheet->selection.sites) {
        const struct site_history *site = track_find_site(track, chosen->site);
        struct line *line =
            &dashboard->lines.items[sheet_row_of(sheet, chosen->site) - sheet->rows.list.items];
        if (!site)
            continue;
        line->rate += site->rate;
        for (size_t i = 0; i < track->points; i++)
            line->minima[i] += site->minima[i];
    }
}

/* The rise over the second half, since a cache that merely filled rises only in the first. The
 * latest stretch has only begun, so its minimum may still fall. */
static double rise_of(const struct line *line, size_t points)
{
    size_t last = points > 2 ? points - 2 : points - 1;
    return MIN(line->minima[last], line->minima[points - 1]) - line->minima[last / 2];
}

/* The rows are in the nearest order already, which settles ties. */
static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->row, b->row);
}

const struct row *sheet_followed_row(const struct sheet *sheet, const struct dashboard *dashboard)
{
    size_t size = dashboard->followed.count;
    return size ? rows_find(&sheet->rows, dashboard->followed.items, size) : NULL;
}

struct error *lines_update(struct dashboard *dashboard)
{
    dashboard->lines.count = 0;
    caveats_deinit(&dashboard->caveats);
    sheet_deinit(&dashboard->sheet);
    if (!dashboard->profile)
        return NULL;
    if (!subject_index(dashboard))
        dashboard->subject = (struct identity){0};
    const struct profile *subject = dashboard_subject(dashboard, dashboard->profile);
    dashboard->native &= subject->native != NULL;
    /* The live view's profiles have no ages for blocks. */
    if (dashboard->native && dashboard->order == ORDER_SURVIVED)
        dashboard->order = ORDER_BYTES;
    struct report_options as_text = *dashboard->options;
    as_text.format = REPORT_TEXT;
    as_text.by = dashboard->by;
    TRY(sheet_init(&dashboard->sheet, dashboard, dashboard->profile));
    struct selection with_warnings = dashboard->sheet.selection;
    with_warnings.profile = subject;
    TRY(caveats_init(&dashboard->caveats, &with_warnings, &as_text));
    VEC_EACH (row, &dashboard->sheet.rows.list)
        TRY(VEC_PUSH(&dashboard->lines, (struct line){.row = row}));

    const struct track *track = subject_track(dashboard);
    add_histories(dashboard, track);
    VEC_EACH (line, &dashboard->lines)
        line->weight = dashboard->order == ORDER_RATE    ? line->rate
                       : dashboard->order == ORDER_TREND ? rise_of(line, track->points)
                                                         : 0;
    VEC_SORT(&dashboard->lines, compare_lines);
    dashboard->lines.count = rows_shown(dashboard->options, dashboard->lines.count);
    struct scroller *scroller = &dashboard->scrollers[PANE_ROWS];
    const struct row *followed = sheet_followed_row(&dashboard->sheet, dashboard);
    VEC_EACH (line, &dashboard->lines)
        if (line->row == followed)
            scroller->cursor = (size_t)(line - dashboard->lines.items);
    scroller_fit(scroller, dashboard->lines.count, (int)scroller->visible);
    return NULL;
}

struct error *lines_follow(struct dashboard *dashboard)
{
    dashboard->followed.count = 0;
    if (!dashboard->lines.count)
        return NULL;
    const struct row *row = dashboard->lines.items[dashboard->scrollers[PANE_ROWS].cursor].row;
    TRY(VEC_RESERVE(&dashboard->followed, row->key_size + 1));
    memcpy(dashboard->followed.items, row->name, row->key_size);
    dashboard->followed.count = row->key_size;
    return NULL;
}
