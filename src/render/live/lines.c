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
                   (site->context && matches(filter, site->context)) ||
                   !strcasecmp(owner, filter->text);
    return matched != filter->inverted;
}

static struct error *narrow(struct selection *selection, const char *text, const char *context)
{
    const struct profile *profile = selection->profile;
    struct filter filter = {.text = text + (*text == '!'), .inverted = *text == '!'};
    if (!*filter.text && !context)
        return NULL;
    AUTO_FREE bool *kept = NULL;
    TRY(ALLOCATE(kept, profile->sites.count));
    filter.compiled = !regcomp(&filter.regex, filter.text, REG_EXTENDED | REG_ICASE | REG_NOSUB);
    size_t sites = 0, paths = 0;
    selection->totals = (struct profile_counts){0};
    VEC_EACH (chosen, &selection->sites) {
        const char *own = chosen->site->context ? chosen->site->context : PROFILE_NO_CONTEXT;
        if ((context && strcmp(own, context) != 0) ||
            (*filter.text && !lets_through(&filter, profile, chosen->site)))
            continue;
        kept[chosen->site - profile->sites.items] = true;
        profile_counts_add(&selection->totals, &chosen->counts);
        selection->sites.items[sites++] = *chosen;
    }
    VEC_EACH (path, &selection->paths) {
        if (context && stack_is_borrowed(profile, path))
            path->stack = NULL;
        if (kept[path->site - profile->sites.items])
            selection->paths.items[paths++] = *path;
    }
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
    TRY(narrow(&sheet->selection, dashboard->filter, dashboard->context));
    return rows_init(&sheet->rows, &sheet->selection, dashboard->by,
                     order_for_rows(dashboard, dashboard->order));
}

void sheet_deinit(struct sheet *sheet)
{
    rows_deinit(&sheet->rows);
    selection_deinit(&sheet->selection);
    *sheet = (struct sheet){0};
}

const struct row *sheet_row_of(const struct sheet *sheet, const struct selected_path *path)
{
    uint32_t key = sheet->rows.key_of_path[path - sheet->selection.paths.items];
    return &sheet->rows.list.items[sheet->rows.position_of_key[key]];
}

static double share_of(const struct selected_path *path, enum rows_order order)
{
    uint64_t whole = counts_weight(&path->site->counts, order);
    return whole ? (double)counts_weight(&path->counts, order) / (double)whole : 0;
}

static void add_history(struct line *line, const struct track *track,
                        const struct profile_site *site, double allocated_share, double kept_share)
{
    const struct site_history *history = track_find_site(track, site);
    if (!history)
        return;
    line->rate += history->rate * allocated_share;
    for (size_t i = 0; i < track->points; i++)
        line->minima[i] += history->minima[i] * kept_share;
}

/* Only sites have histories. The application's lines divide them as they divide the counts. */
static void add_histories(struct dashboard *dashboard, const struct track *track)
{
    const struct sheet *sheet = &dashboard->sheet;
    const struct rows *rows = &sheet->rows;
    struct line *lines = dashboard->lines.items;
    if (rows->by == ROWS_BY_APP) {
        VEC_EACH (path, &sheet->selection.paths)
            add_history(&lines[sheet_row_of(sheet, path) - rows->list.items], track, path->site,
                        share_of(path, ROWS_MOST_ALLOCATED),
                        share_of(path, order_for_rows(dashboard, ORDER_TREND)));
        return;
    }
    VEC_EACH (chosen, &sheet->selection.sites) {
        uint32_t key = rows->key_of_site[chosen->site - sheet->selection.profile->sites.items];
        add_history(&lines[rows->position_of_key[key]], track, chosen->site, 1, 1);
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
