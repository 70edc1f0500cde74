/* The report on a profile. */
#include "parts.h"

#include <math.h>

#define PEAK_ROWS 5
#define BYTES_ROWS 5
#define BUSIEST_MALLOC_ROWS 5
#define MOST_TEXT_ROWS_IN_PAGE 200

const char *describe_ending(enum profile_ending ending, bool briefly)
{
    static const struct {
        const char *word, *sentence;
    } endings[] = {
        [PROFILE_RUNNING] = {"attached", "was still being profiled"},
        [PROFILE_RESTORED] = {"restored", "was restored"},
        [PROFILE_EXITED] = {"exited", "exited while it was profiled"},
        [PROFILE_EXECED] = {"exec", "started another program, which holds nothing of memattach"},
        [PROFILE_LEFT_INERT] = {"inert",
                                "had its code restored, but an unused page of memattach's is "
                                "still mapped in it"},
        [PROFILE_NOT_RESTORED] = {"NOT RESTORED",
                                  "was NOT restored: run `memattach detach -p PID`"},
        [PROFILE_UNKNOWN_ENDING] = {"unknown",
                                    "was left in a state that the profile does not record"},
    };

    return briefly ? endings[ending].word : endings[ending].sentence;
}

const char *describe_run(struct block *block, int pid, uint64_t processes, const char *ruby_version,
                         double seconds)
{
    const char *who = processes ? block_text(block, "%lu processes", processes)
                                : block_text(block, "PID %d", pid);
    return block_text(block, "%s, Ruby %.32s, %s", who, ruby_version, figure_seconds(seconds).text);
}

void add_profile_title(struct block *parent, const char *prefix, const struct profile *profile)
{
    struct block *title = add_block(parent, BLOCK_HEADLINE, "%s%s%s", prefix,
                                    describe_run(parent, profile->pid, profile->processes.count,
                                                 profile->ruby_version, profile->duration_seconds),
                                    *profile->command ? ": " : "");
    title->detail = block_text(title, "%s", profile->command);
    title->media &= IN_TEXT;
    parent->document->root.text = block_text(title, "%s%s", title->text, title->detail);
}

void add_caveats(struct block *parent, const char *qualifier, const struct caveats *caveats)
{
    VEC_EACH (caveat, caveats)
        add_block(parent, caveat->is_warning ? BLOCK_WARNING : BLOCK_PARAGRAPH, "%s%s: %s",
                  caveat->is_warning ? "Warning" : "Note", qualifier, caveat->text);
}

static struct figure bytes_figure(const struct profile_counts *counts, uint64_t bytes)
{
    return figure_amount(UNIT_BYTES, (double)bytes, counts->byte_samples);
}

static void add_totals(struct block *summary, const struct selection *selection, bool is_native)
{
    const struct profile_counts *totals = &selection->totals;
    const char *about = selection->estimated ? "~" : "", *noun = is_native ? "blocks" : "objects";
    double seconds = selection->profile->duration_seconds;
    struct figure rate =
        figure_amount(UNIT_COUNT, seconds > 0 ? (double)totals->allocated / seconds : 0, false);
    add_block(summary, BLOCK_PARAGRAPH, "%s %s%s %s (%s%s); %s%s freed, %s%s live (%s).",
              is_native ? "Malloc gave out" : "Allocated", about,
              figure_count(totals->allocated).text, noun,
              bytes_figure(totals, counts_allocated_bytes(totals)).text,
              is_native ? "" : block_text(summary, ", %s a second", rate.text), about,
              figure_count(totals->freed).text, about, figure_count(totals->live).text,
              bytes_figure(totals, counts_live_bytes(totals)).text);
    if (totals->earlier_live)
        add_block(summary, BLOCK_PARAGRAPH,
                  "Another %s%s%s (%s) from earlier intervals are still live%s.", about,
                  figure_count(totals->earlier_live).text, is_native ? " blocks" : "",
                  bytes_figure(totals, totals->earlier_bytes).text,
                  is_native ? "" : "; the tables count them as live and as survivors");
}

static void add_summary(struct block *root, const struct profile_view *view)
{
    const struct profile *profile = view->profile;
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    add_profile_title(summary, "", profile);
    add_profile_headline(only_in(summary, IN_HTML), &view->selection);
    add_caveats(summary, "", &view->caveats);
    add_totals(summary, &view->selection, false);
    if (counts_are_empty(&view->selection.totals))
        add_block(summary, BLOCK_PARAGRAPH, "%s",
                  counts_are_empty(&profile->totals)
                      ? "Nothing was allocated in this time. Profile while there is work to do."
                      : "No object is left by --focus and --ignore.");
    if (profile->native)
        add_totals(summary, &view->native, true);
    if (profile->memory.rss_bytes)
        add_block(summary, BLOCK_PARAGRAPH, "%s", memory_division(&profile->memory).text);

    struct block *page = only_in(summary, IN_HTML);
    if (profile->ending == PROFILE_NOT_RESTORED)
        add_block(page, BLOCK_WARNING, "Warning: a process %s",
                  describe_ending(profile->ending, false));
    if (counts_survivors(&view->selection.totals))
        add_block(page, BLOCK_PARAGRAPH,
                  "Survivors may be a leak, or a cache that is filling. `memattach leaks` tells "
                  "which, and who holds them.");
}

static void add_fact(struct block *facts, const char *label, struct cell amount, const char *detail)
{
    struct block *fact = add_block(facts, BLOCK_FACT, "%s", label);
    fact->amount = amount;
    fact->detail = detail;
}

static void add_facts(struct block *parent, const struct profile_view *view)
{
    const struct profile_counts *totals = &view->selection.totals;
    struct block *facts = add_container(parent, BLOCK_FACTS);
    bool about = view->selection.estimated;
    add_fact(facts, "Allocated",
             (struct cell){.number = (double)totals->allocated, .estimated = about},
             block_text(facts, "objects, in %s",
                        bytes_figure(totals, counts_allocated_bytes(totals)).text));
    add_fact(facts, "Live",
             (struct cell){.number = (double)counts_in_use(totals), .estimated = about},
             block_text(facts, "objects, in %s",
                        bytes_figure(totals, counts_in_use_bytes(totals)).text));
    add_fact(facts, "Survived",
             (struct cell){.number = (double)counts_survivors(totals), .estimated = about},
             "live after two GCs");
    double first = 0, last = latest_rss(view->profile);
    VEC_EACH (moment, &view->profile->timeline)
        first = first > 0 ? first : (double)profile_memory_at(view->profile, moment);
    add_fact(facts, memory_title(view->profile), (struct cell){.number = last, .unit = UNIT_BYTES},
             isnan(last) ? "not recorded"
                         : block_text(facts, "%s in this time",
                                      figure_amount(UNIT_BYTES_CHANGE, last - first, false).text));
}

static void add_footnotes(struct block *parent, const struct profile_view *view)
{
    const struct profile *profile = view->profile;
    if (view->selection.sites.count) {
        add_block(
            parent, BLOCK_FOOTNOTE, "Live: not yet swept. Survived: live after at least two GCs.%s",
            profile->stack_rate > 1 || view->selection.estimated || profile->totals.byte_samples
                ? " ~: an estimate."
                : "");
        add_block(parent, BLOCK_FOOTNOTE, "%s", caveat_about_bytes(profile));
    }
    if (view->native.sites.count)
        add_block(parent, BLOCK_FOOTNOTE,
                  "Malloc's bytes are those asked for since the attach. They include what "
                  "objects own, and are live until those are swept.");
    const char *who = profile->processes.count ? "Each process" : "The process";
    VEC_EACH (process, &profile->processes)
        if ((*process)->ending != profile->ending)
            who = profile->ending == PROFILE_RESTORED ? "Each process that is left" : "A process";
    add_block(parent, profile->ending == PROFILE_NOT_RESTORED ? BLOCK_WARNING : BLOCK_PARAGRAPH,
              "%s %s. It was paused for at most %s at a time.", who,
              describe_ending(profile->ending, false),
              figure_seconds(profile->longest_pause_seconds).text);
}

static void add_peak(struct block *text, const struct profile_view *view)
{
    const struct profile *profile = view->profile;
    struct block *table = add_rows_table(
        text, view, (struct rows_table){false, view->options->by, ROWS_MOST_AT_PEAK, PEAK_ROWS});
    add_block(table, BLOCK_FOOTNOTE, "%s %s objects in %s.",
              profile->processes.count ? "The peaks of the processes add up to"
                                       : block_text(table, "The peak came after %s, with",
                                                    figure_seconds(profile->peak_seconds).text),
              figure_count(profile->totals.peak_live).text,
              bytes_figure(&profile->totals, counts_peak_bytes(&profile->totals)).text);
}

/* Text cannot be sorted again. A leak is often missing from the rows that allocate most, so by
 * default it also has tables of what stays live. */
static void add_text_tables(struct block *text, const struct profile_view *view)
{
    enum rows_grouping by = view->options->by;
    enum rows_order sort = view->options->sort;
    add_processes_table(text, view);
    if (by == ROWS_BY_DEFAULT && view->profile->contexts.count)
        add_rows_table(text, view,
                       (struct rows_table){false, ROWS_BY_CONTEXT, ROWS_MOST_ALLOCATED_BYTES, 0});
    if (by == ROWS_BY_DEFAULT)
        add_rows_table(text, view, (struct rows_table){false, ROWS_BY_CLASS, sort, 0});
    add_rows_table(text, view, (struct rows_table){false, by, sort, 0});
    static const enum rows_order of_bytes[] = {ROWS_MOST_ALLOCATED_BYTES, ROWS_MOST_BYTES};
    for (size_t i = 0; by == ROWS_BY_DEFAULT && i < COUNT_OF(of_bytes); i++)
        if (of_bytes[i] != sort)
            add_rows_table(text, view, (struct rows_table){false, by, of_bytes[i], BYTES_ROWS});
    if (by == ROWS_BY_DEFAULT)
        add_rows_table(text, view,
                       (struct rows_table){false, by, ROWS_MOST_SURVIVORS, SURVIVOR_ROWS});
    if (counts_peak_bytes(&view->selection.totals))
        add_peak(text, view);
    add_lifetimes_table(text, view);
    if (view->profile->native && by != ROWS_BY_DEFAULT) {
        add_rows_table(text, view, (struct rows_table){true, by, sort, 0});
    } else if (view->profile->native) {
        size_t busiest = view->options->top ? BUSIEST_MALLOC_ROWS : 0;
        add_rows_table(text, view,
                       (struct rows_table){true, ROWS_BY_CLASS, ROWS_MOST_BYTES, SIZE_MAX});
        add_rows_table(text, view, (struct rows_table){true, by, ROWS_MOST_BYTES, SIZE_MAX});
        if (sort != ROWS_MOST_BYTES)
            add_rows_table(text, view, (struct rows_table){true, by, sort, busiest});
    }
    add_timeline_table(text, view);
}

static void add_tabs(struct block *page, const struct profile_view *view, bool is_native)
{
    static const enum rows_grouping tables[] = {ROWS_BY_SITE, ROWS_BY_CLASS, ROWS_BY_FILE,
                                                ROWS_BY_GEM,  ROWS_BY_APP,   ROWS_BY_CONTEXT};
    bool has_memory = is_native && view->profile->memory.rss_bytes;
    if (!selection_of(view, is_native)->sites.count && !has_memory)
        return;
    add_block(page, BLOCK_HEADING, is_native ? "Malloc: tables" : "Tables");
    struct block *tabs = add_container(page, BLOCK_TABS);
    enum rows_order order = is_native ? ROWS_MOST_BYTES : view->options->sort;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (tables[i] == ROWS_BY_CONTEXT ? !is_native && view->profile->contexts.count
                                         : !is_native || tables[i] != ROWS_BY_FILE)
            add_rows_table(tabs, view, (struct rows_table){is_native, tables[i], order, 0});
    struct memory_parts own = memory_parts_as_reported(&view->profile->memory);
    if (has_memory)
        add_memory_table(tabs, &own, (struct live_bytes){0});
    if (!is_native) {
        add_lifetimes_table(tabs, view);
        add_processes_table(tabs, view);
    }
}

/* The summary has the caveats of the tables. Those of the stacks go below the flame graph. */
static void add_stack_caveats(struct block *page, const struct profile_view *view)
{
    AUTO(caveats_deinit) struct caveats caveats = {0};
    struct report_options options = *view->options;
    options.format = REPORT_HTML;
    block_fail(page, caveats_init(&caveats, &view->selection, &options));
    VEC_EACH (caveat, &caveats)
        if (!caveat->is_warning && !page->document->error)
            add_block(page, BLOCK_FOOTNOTE, "Note: %s", caveat->text);
}

void add_profile_page(struct block *root, const struct profile_view *view)
{
    struct block *page = only_in(root, IN_HTML);
    if (view->profile->timeline.count) {
        add_timeline_charts(page, view->profile);
        if (view->options->focus || view->options->ignore)
            add_block(page, BLOCK_FOOTNOTE, "The time line is of all objects.");
    }
    block_fail(page, add_stacks_flame(page, view, false));
    if (view->selection.paths.count)
        add_stack_caveats(page, view);
    add_tabs(page, view, false);
    if (view->profile->native) {
        block_fail(page, add_stacks_flame(page, view, true));
        add_tabs(page, view, true);
    }
    add_footnotes(page, view);
}

void view_profile(struct block *root, const struct profile *profile,
                  const struct report_options *options)
{
    AUTO(profile_view_deinit) struct profile_view view = {0};
    struct report_options for_text = *options;
    for_text.format = REPORT_TEXT;
    if (root->media & IN_HTML)
        for_text.top = (uint32_t)rows_shown(options, MOST_TEXT_ROWS_IN_PAGE);
    block_fail(root, profile_view_init(&view, profile, &for_text));
    if (root->document->error)
        return;
    add_summary(root, &view);
    struct block *text = only_in(root, IN_TEXT);
    add_text_tables(text, &view);
    add_footnotes(text, &view);
    if (root->media & IN_HTML) {
        add_facts(root, &view);
        add_profile_page(root, &view);
    }
}
