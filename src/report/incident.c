#include "memattach/model/source.h"
#include "memattach/report/incident_view.h"
#include "verdict_parts.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#define CAUSES_WITH_STACKS 3
#define MOST_POINTS 2048

static const char *signal_name(struct block *block, uint32_t number)
{
    static const char *const names[] = {[SIGKILL] = "SIGKILL",
                                        [SIGSEGV] = "SIGSEGV",
                                        [SIGBUS] = "SIGBUS",
                                        [SIGABRT] = "SIGABRT",
                                        [SIGILL] = "SIGILL"};
    return number < COUNT_OF(names) && names[number] ? names[number]
                                                     : block_text(block, "signal %u", number);
}

static const char *what_happened(struct block *block, const struct incident *incident)
{
    struct figure before = figure_bytes(incident->rss_before_bytes);
    struct figure peak = figure_bytes(incident->rss_peak_bytes);
    struct figure time = figure_seconds(incident->rise_seconds);
    const char *rise =
        strcmp(before.text, peak.text)
            ? block_text(block, "RSS rose from %s to %s in %s", before.text, peak.text, time.text)
            : block_text(block, "RSS was %s", peak.text);
    int pid = incident->pid;
    if (incident->trigger == TRIGGER_JUMP)
        return block_text(block, "Process %d jumped: %s.", pid, rise);
    if (incident->trigger == TRIGGER_GROWTH)
        return block_text(block, "Process %d grows steadily: %s.", pid, rise);
    if (incident->trigger == TRIGGER_LIMIT)
        return block_text(block, "Process %d %s limit of %s: %s.", pid,
                          incident->cgroup_used_bytes ? "neared its cgroup's" : "passed the",
                          figure_bytes(incident->limit_bytes).text, rise);
    return block_text(block, "Process %d was killed %s%s: %s.", pid,
                      incident->out_of_memory ? "for lack of memory" : "by ",
                      incident->out_of_memory ? "" : signal_name(block, incident->signal), rise);
}

static const char *place_of(struct block *block, const struct incident *incident, const char *file,
                            uint32_t line)
{
    const char *path = source_of(file, incident->directory).short_path;
    return line ? block_text(block, "%s:%u", path, line) : block_text(block, "%s", path);
}

static struct figure about(uint64_t bytes)
{
    return figure_amount(UNIT_BYTES, (double)bytes, true);
}

static bool is_mostly_unexplained(const struct incident *incident)
{
    uint64_t first = incident->causes.count ? incident->causes.items->bytes : 0;
    return MAX(incident->explained_bytes, first) < incident_rise(incident) / 3;
}

/* "" if no line has enough of the rise to be blamed for it. */
static const char *main_cause(struct block *block, const struct incident *incident)
{
    const struct incident_cause *cause = incident->causes.items;
    if (!incident->causes.count || is_mostly_unexplained(incident))
        return "";
    return block_text(block, "%s: %s%s%s, with %s.",
                      cause->bytes * 2 >= incident->explained_bytes ? "Cause" : "Largest cause",
                      cause->context ? cause->context : "", cause->context ? " at " : "",
                      place_of(block, incident, cause->file, cause->line),
                      about(cause->bytes).text);
}

char *incident_summary(const struct incident *incident)
{
    AUTO(document_deinit) struct document document = {0};
    struct block *root = document_init(&document, REPORT_TEXT);
    const char *cause = main_cause(root, incident);
    const char *text =
        block_text(root, "%s%s%s", what_happened(root, incident), *cause ? " " : "", cause);
    return document.error ? NULL : strdup(text);
}

static const char *advice_for(const struct incident *incident)
{
    if (incident->saved_verdict)
        return "";
    if (!incident->sampled)
        return "memattach was not attached at the time, so it knows only the RSS.";
    if (incident_rise(incident) < incident->rss_peak_bytes / 10)
        return "Most of this memory is older than the watch. `memattach explain` shows what it is.";
    if (is_mostly_unexplained(incident))
        return "Ruby's own allocations explain little of the rise. The rest may be a C library's, "
               "or fragmentation. Look at what was under way, and run `memattach --native` or "
               "`memattach leaks` while it does the same work.";
    if (incident->largest_run_peak_bytes * 2 >= incident->explained_bytes)
        return "One request or job had most of this in memory at once. Make it work in batches "
               "(find_each, each_slice), or stream its input and output.";
    return "`memattach leaks` tells whether this memory is kept, and by what.";
}

static void add_aftermath(struct block *summary, const struct incident *incident)
{
    if (incident->cgroup_used_bytes)
        add_block(summary, BLOCK_PARAGRAPH, "Its cgroup was last seen using %s of its %s.",
                  figure_bytes(incident->cgroup_used_bytes).text,
                  figure_bytes(incident->limit_bytes).text);
    if (incident->rss_after_bytes && incident->trigger != TRIGGER_GROWTH)
        add_block(summary, BLOCK_PARAGRAPH, "RSS was %s when this was saved.",
                  figure_bytes(incident->rss_after_bytes).text);
    if (incident->skipped_before)
        add_block(summary, BLOCK_PARAGRAPH, "The rate limit left out %lu incident%s before this.",
                  incident->skipped_before, plural(incident->skipped_before));
}

static void add_summary(struct block *root, const struct incident *incident)
{
    char when[64] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)incident->time}, &parts))
        (void)strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S UTC", &parts);
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    summary->tone = incident->trigger >= TRIGGER_LIMIT ? TONE_BAD : TONE_DOUBTFUL;
    add_block(summary, BLOCK_HEADLINE, "%s", what_happened(root, incident));
    if (*main_cause(root, incident))
        add_block(summary, BLOCK_PARAGRAPH, "%s", main_cause(root, incident));
    if (*advice_for(incident))
        add_block(summary, BLOCK_PARAGRAPH, "%s", advice_for(incident));
    add_block(summary, BLOCK_PARAGRAPH, "At %s%s%.32s%s%s", when,
              *incident->ruby_version ? ", on Ruby " : "", incident->ruby_version,
              *incident->command ? ": " : ".", incident->command);
    if (*incident->cgroup)
        add_block(summary, BLOCK_PARAGRAPH, "Cgroup: %s", incident->cgroup);
    add_aftermath(summary, incident);
    VEC_EACH (warning, &incident->warnings)
        add_warning(summary, warning->message);
    root->text = block_text(root, "Incident in PID %d at %s", incident->pid, when);
}

static void add_cause_card(struct block *root, const struct incident *incident,
                           const struct incident_cause *cause)
{
    struct block *card = add_block(root, BLOCK_FINDING, "%s", about(cause->bytes).text);
    card->tone = cause == incident->causes.items && !is_mostly_unexplained(incident)
                     ? TONE_BAD
                     : TONE_DOUBTFUL;
    card->detail = block_text(card, "%s%s%s", place_of(card, incident, cause->file, cause->line),
                              *cause->method ? ", in " : "", cause->method);
    add_block(card, BLOCK_PARAGRAPH, "Request or job: %s",
              cause->context ? cause->context : "none");
    add_stack(card, incident->directory, cause->stack.items, cause->stack.count);
}

static struct block *add_table(struct block *root, const char *title)
{
    add_block(only_in(root, IN_HTML), BLOCK_HEADING, "%s", title);
    return add_block(add_container(root, BLOCK_TABS), BLOCK_TABLE, "%s", title);
}

static void add_causes(struct block *root, const struct incident *incident,
                       const struct report_options *options)
{
    size_t count = incident->causes.count;
    const struct incident_cause *causes = incident->causes.items;
    for (size_t i = 0; i < MIN(count, CAUSES_WITH_STACKS); i++)
        if (causes[i].bytes >= causes->bytes / 10)
            add_cause_card(root, incident, &causes[i]);
    if (count < 2)
        return;
    struct block *table = add_table(root, "Lines that added most");
    for (size_t i = 0, end = table_limit(table, rows_shown(options, count), count); i < end; i++) {
        table_row(table, true);
        cell_bytes(table, "Bytes", causes[i].bytes);
        cell_text(table, "Request or job", COLUMN_NAME, "%s",
                  causes[i].context ? causes[i].context : PROFILE_NO_CONTEXT);
        cell_text(table, "Line", COLUMN_NAME, "%s",
                  place_of(table, incident, causes[i].file, causes[i].line));
    }
}

static void add_runs(struct block *root, const struct incident_runs *runs, bool are_open,
                     const struct report_options *options)
{
    if (!runs->count)
        return;
    struct block *table =
        add_table(root, are_open ? "Under way at the peak"
                                 : block_text(root, "Requests and jobs, over %s",
                                              figure_seconds(runs->items->seconds).text));
    size_t end = table_limit(table, rows_shown(options, runs->count), runs->count);
    for (const struct incident_run *run = runs->items; run < runs->items + end; run++) {
        table_row(table, true);
        cell_bytes(table, are_open ? "Live bytes" : "Allocated", run->bytes);
        if (are_open)
            cell_number(table, "Seen for", UNIT_SECONDS, run->seconds);
        cell_text(table, "Kind", COLUMN_LABEL, "%s", run->is_job ? "job" : "request");
        cell_text(table, "Name", COLUMN_NAME, "%s", run->name);
    }
}

/* NAN if it could not be measured. It is then in the rest. */
static double part_bytes(const struct memory_parts *parts, enum rss_part part)
{
    bool is_of_malloc = part == RSS_MALLOC_USED || part == RSS_MALLOC_FREE;
    bool is_unknown =
        is_of_malloc ? !parts->malloc_known : part == RSS_HEAP_PAGES && !parts->heap_known;
    return parts->rss_bytes && is_unknown ? NAN : (double)rss_part_bytes(parts, part);
}

static void add_parts(struct block *root, const struct incident *incident)
{
    const struct memory_parts *before = &incident->memory_before, *after = &incident->memory_after;
    if (!before->rss_bytes && !after->rss_bytes)
        return;
    struct block *table = add_table(root, "Parts of RSS");
    bool has_unknown = false;
    for (enum rss_part part = 0; part < RSS_PARTS; part++) {
        double sum = part_bytes(before, part) + part_bytes(after, part);
        has_unknown |= isnan(sum) != 0;
        if (sum == 0)
            continue;
        table_row(table, false);
        if (before->rss_bytes)
            cell_number(table, "Before", UNIT_BYTES, part_bytes(before, part));
        if (after->rss_bytes)
            cell_number(table, "After", UNIT_BYTES, part_bytes(after, part));
        cell_text(table, "Part", COLUMN_NAME, "%s%s", rss_part_name(part),
                  part == RSS_OTHER && has_unknown ? ", and each part that has no figure" : "");
    }
}

enum series {
    SERIES_RSS,
    SERIES_LIVE,
    SERIES_RATE,
    SERIES_GCS,
    SERIES_MAJOR_GCS
};

static double difference(uint64_t later, uint64_t earlier)
{
    return later > earlier ? (double)(later - earlier) : 0;
}

/* NAN leaves the point out. */
static double amount_at(enum series series, const struct incident_moment *now,
                        const struct incident_moment *before, const struct incident_moment *first)
{
    switch (series) {
    case SERIES_RSS:
        return (double)now->rss_bytes;
    case SERIES_LIVE:
        return (double)now->live_bytes;
    case SERIES_RATE:
        return before->allocated ? round(difference(now->allocated, before->allocated) /
                                         (now->time - before->time))
                                 : NAN;
    case SERIES_GCS:
        return difference(now->gcs, first->gcs);
    default:
        return difference(now->major_gcs, first->major_gcs);
    }
}

static void plot(struct block *chart, const char *name, const struct incident_moments *moments,
                 enum series series)
{
    struct block *line = add_block(chart, BLOCK_LINE, "%s", name);
    const struct incident_moment *first = moments->items, *before = first;
    for (const struct incident_moment *now = first; now < first + MIN(moments->count, MOST_POINTS);
         now++) {
        /* The VM's counters are read less often than RSS. */
        if (series == SERIES_RATE && now->time - before->time < 1)
            continue;
        struct point point = {round((now->time - first->time) * 1e3) / 1e3,
                              amount_at(series, now, before, first)};
        if (isfinite(point.amount))
            block_fail(line, VEC_PUSH(&line->points, point));
        before = now;
    }
}

static void add_charts(struct block *page, const struct incident *incident)
{
    const struct incident_moments *moments = &incident->timeline;
    if (!page->media || !moments->count)
        return;
    add_block(page, BLOCK_HEADING, "The recent past");
    struct block *charts = add_container(page, BLOCK_CHARTS);
    struct block *memory = add_block(charts, BLOCK_CHART, "Memory");
    memory->amount.unit = UNIT_BYTES;
    plot(memory, "RSS", moments, SERIES_RSS);
    if (!incident->sampled)
        return;
    plot(memory, "live, and newer than the attach", moments, SERIES_LIVE);
    plot(add_block(charts, BLOCK_CHART, "Objects allocated a second"), "", moments, SERIES_RATE);
    struct block *gcs = add_block(charts, BLOCK_CHART, "GCs so far");
    plot(gcs, "all", moments, SERIES_GCS);
    plot(gcs, "major", moments, SERIES_MAJOR_GCS);
}

/* Text has no charts, so it shows a few moments, each twice as long before the end as the next. */
static void add_past(struct block *text, const struct incident *incident)
{
    const struct incident_moments *moments = &incident->timeline;
    if (moments->count < 2)
        return;
    struct block *table = add_block(text, BLOCK_TABLE, "The recent past");
    const struct incident_moment *last = &moments->items[moments->count - 1], *shown = NULL;
    uint64_t highest = 0;
    VEC_EACH (moment, moments) {
        highest = MAX(highest, moment->rss_bytes);
        double age = last->time - moment->time;
        if (shown && moment != last && (age < 1 || age > (last->time - shown->time) / 2))
            continue;
        table_row(table, false);
        cell_text(table, "Before the end", COLUMN_FIGURE, "%s",
                  moment == last ? "0" : figure_seconds(age).text);
        cell_bytes(table, "RSS", moment->least_rss_bytes ? moment->least_rss_bytes : highest);
        cell_bytes(table, "Highest since the last row", highest);
        if (incident->sampled)
            cell_number(table, "GCs", UNIT_COUNT, difference(moment->gcs, moments->items->gcs));
        shown = moment;
        highest = 0;
    }
}

void view_incident(struct block *root, const struct incident *incident,
                   const struct report_options *options)
{
    add_summary(root, incident);
    if (!incident->saved_verdict || !incident->verdict.growing_findings)
        add_causes(root, incident, options);
    if (incident->saved_verdict)
        add_verdict(root, &incident->verdict, options);
    add_runs(root, &incident->under_way, true, options);
    add_charts(only_in(root, IN_HTML), incident);
    add_runs(root, &incident->recent, false, options);
    if (!incident->saved_verdict)
        add_parts(root, incident);
    add_past(only_in(root, IN_TEXT), incident);
    if (incident->sampled)
        add_block(root, BLOCK_FOOTNOTE,
                  "~: an estimate from samples. Bytes are heap slots and what Ruby took from "
                  "malloc, and include garbage that was not yet swept.");
}
