#include "profile.h"
#include "prose.h"

#include "memattach/model/counts.h"
#include "memattach/model/source.h"
#include "memattach/render/html.h"

char *profile_title(const struct profile *profile)
{
    char who[48], *title;
    if (profile->processes.count)
        (void)snprintf(who, sizeof(who), "%zu processes", profile->processes.count);
    else
        (void)snprintf(who, sizeof(who), "PID %d", profile->pid);
    int length = asprintf(&title, "%s, Ruby %s, %s%s%s", who, profile->ruby_version,
                          figure_seconds(profile->duration_seconds).text,
                          *profile->command ? ": " : "", profile->command);
    return length < 0 ? NULL : title;
}

static json_t *headline_of(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    uint64_t survivors = counts_survivors(&selection->totals), most = 0;
    const struct profile_site *leader = NULL;
    VEC_EACH (site, &selection->sites) {
        uint64_t weight = survivors ? counts_survivors(&site->counts) : site->counts.allocated;
        leader = weight > most ? site->site : leader;
        most = MAX(most, weight);
    }
    if (!leader)
        return html_text("There are no objects to show.");
    uint64_t all = survivors ? survivors : selection->totals.allocated;
    return html_text(
        "%s%s object%s %s; %s%s of them came from %.200s:%u (%.200s).",
        selection->estimated ? "About " : "", figure_count(all).text, all == 1 ? "" : "s",
        survivors ? "survived two GCs" : "allocated, none yet older than two GCs",
        selection->estimated ? "~" : "", figure_share((double)most / (double)all).text,
        source_of(leader->file, profile->directory).short_path, leader->line, leader->class_name);
}

static json_t *rss_tile(const struct profile *profile)
{
    uint64_t first = 0, last = 0;
    VEC_EACH (moment, &profile->timeline) {
        first = first ? first : moment->rss_bytes;
        last = moment->rss_bytes ? moment->rss_bytes : last;
    }
    if (!last)
        return html_tile("RSS", false, (struct figure){"-"}, json_string("not recorded"));
    return html_tile("RSS", false, figure_bytes(last),
                     html_text("%s in this time", figure_change(first, last, figure_bytes).text));
}

static json_t *tiles_of(const struct selection *selection)
{
    const struct profile_counts *totals = &selection->totals;
    bool about = selection->estimated;
    return json_pack(
        "{sss[oooo]}", "type", "tiles", "tiles",
        html_tile("Allocated", about, figure_count(totals->allocated),
                  html_text("objects, in %s", figure_bytes(totals->allocated_bytes).text)),
        html_tile("Live", about, figure_count(counts_in_use(totals)),
                  html_text("objects, in %s", figure_bytes(counts_in_use_bytes(totals)).text)),
        html_tile("Survived", about, figure_count(counts_survivors(totals)),
                  json_string("live after two GCs")),
        rss_tile(selection->profile));
}

static json_t *verdict_of(const struct selection *selection, const char *text)
{
    const struct profile *profile = selection->profile;
    json_t *paragraphs = prose_opening(text);
    (void)json_array_remove(paragraphs, 0); /* the title */
    if (profile->ending == PROFILE_NOT_RESTORED)
        paragraphs = json_appended(
            paragraphs,
            json_string("Warning: a process was NOT restored: run `memattach detach -p PID`"));
    if (counts_survivors(&selection->totals))
        paragraphs = json_appended(
            paragraphs, json_string("Survivors may be a leak, or a cache that is filling. "
                                    "`memattach leaks` tells which, and who holds them."));
    return html_verdict("plain", headline_of(selection), paragraphs);
}

struct error *add_details(struct document *document, const struct selection *selection,
                          const struct report_options *options, const char *text)
{
    add_timeline(document, selection->profile);
    if (selection->profile->timeline.count && (options->focus || options->ignore))
        document_note(document, "The time line is of all objects.");
    TRY(add_stacks(document, selection, options));
    add_tables(document, selection, options);
    if (selection->profile->native) {
        AUTO(selection_deinit) struct selection native = {0};
        TRY(selection_init(&native, selection->profile->native, options->focus, options->ignore));
        TRY(add_native_stacks(document, &native));
        add_native_tables(document, &native, &selection->profile->memory);
    }

    json_auto_t *small_print = prose_closing(text);
    size_t i;
    json_t *paragraph;
    json_array_foreach (small_print, i, paragraph)
        document_note(document, "%s", json_string_value(paragraph));
    return small_print ? NULL : error_no_memory();
}

struct error *html_write_profile(FILE *file, const struct profile *profile,
                                 const struct report_options *options)
{
    AUTO(document_deinit) struct document document = {0};
    AUTO(selection_deinit) struct selection selection = {0};
    AUTO(capture_deinit) struct capture text = {0};
    AUTO_FREE char *title = profile_title(profile);
    struct report_options as_text = *options;
    as_text.format = REPORT_TEXT;
    as_text.colour = false;
    as_text.top = options->top ? MIN(options->top, TEXT_MOST_ROWS) : TEXT_MOST_ROWS;
    TRY(title ? capture_begin(&text) : error_no_memory());
    TRY(capture_end(&text, report_write(text.file, profile, &as_text)));
    TRY(selection_init(&selection, profile, options->focus, options->ignore));

    document_add(&document, verdict_of(&selection, text.text));
    document_add(&document, tiles_of(&selection));
    TRY(add_details(&document, &selection, options, text.text));
    return document_write(&document, file, title, text.text);
}
