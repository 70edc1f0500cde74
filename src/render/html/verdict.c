/* A leak verdict's page is made from its JSON, so that a saved one needs no code of its own. */
#include "profile.h"
#include "prose.h"
#include "sheet.h"

#include "memattach/heap_report/saved_verdict.h"
#include "memattach/model/counts.h"
#include "memattach/model/json_parse.h"
#include "memattach/model/source.h"
#include "memattach/render/html.h"

#include <math.h>
#include <string.h>

#define MOST_CARDS 50
#define MOST_FRAMES 200
#define MOST_READINGS 64

struct writer {
    struct document document;
    const char *directory;
    bool has_many_processes;
};

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* NAN, which shows as nothing, if it is not there. */
static double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static struct figure figure_at(const json_t *object, const char *key,
                               struct figure (*format)(uint64_t), bool is_change)
{
    double amount = number_at(object, key);
    if (!(fabs(amount) < 1e18))
        return (struct figure){"-"};
    uint64_t size = (uint64_t)llround(fabs(amount));
    if (amount < 0)
        return figure_change(size, 0, format);
    return is_change ? figure_change(0, size, format) : format(size);
}

/* FILE:LINE, or "". Malloc'ed, or null. */
static char *place_of(const struct writer *writer, const json_t *site)
{
    char *place;
    if (!*text_at(site, "file"))
        return strdup("");
    int length =
        asprintf(&place, "%s:%.0f", source_of(text_at(site, "file"), writer->directory).short_path,
                 number_at(site, "line"));
    return length < 0 ? NULL : place;
}

static char *title_of(const struct writer *writer, const json_t *finding)
{
    const json_t *sites = json_object_get(finding, "sites");
    if (*text_at(finding, "holder"))
        return strdup(text_at(finding, "holder"));
    char *title;
    if (*text_at(finding, "library"))
        return asprintf(&title, "blocks from malloc, in %s!%s", text_at(finding, "library"),
                        text_at(finding, "function")) < 0
                   ? NULL
                   : title;
    if (json_is_true(json_object_get(finding, "spread")) || !json_array_size(sites))
        return strdup("a little in each of many places");
    return place_of(writer, json_array_get(sites, 0));
}

static void put_owned(struct sheet *sheet, char *text)
{
    if (!text)
        error_keep_first(&sheet->error, error_no_memory());
    sheet_text(sheet, "%s", text ? text : "");
    free(text);
}

static json_t *parts_table(const struct writer *writer, const json_t *finding)
{
    bool is_native = *text_at(finding, "library");
    const char *name_unit = is_native ? "text" : "frame";
    const struct sheet_column columns[] = {
        {"Bytes/min", "bytes change"},
        {is_native ? "Blocks/min" : "Objects/min", "count change"},
        {is_native ? "Library!function" : "Class", name_unit},
        {"Site", name_unit},
        {0}};
    json_t *sites = json_object_get(finding, "sites"), *part;
    json_t *parts = json_array_size(sites) ? sites : json_object_get(finding, "classes");
    struct sheet sheet = {"What grows", columns, .order = 0};
    size_t i;
    json_array_foreach (parts, i, part) {
        sheet_number(&sheet, number_at(part, "bytes_per_minute"));
        sheet_number(&sheet, number_at(part, "objects_per_minute"));
        sheet_text(&sheet, "%s", text_at(part, "class"));
        put_owned(&sheet, place_of(writer, part));
    }
    return sheet_finish(&sheet);
}

static json_t *stack_of(const struct writer *writer, const json_t *finding)
{
    const json_t *stack = json_object_get(finding, "stack");
    json_t *frames = json_array();
    for (size_t i = 0; i < MIN(json_array_size(stack), MOST_FRAMES); i++) {
        const json_t *frame = json_array_get(stack, i);
        bool is_own =
            source_of(text_at(frame, "file"), writer->directory).origin == SOURCE_APPLICATION;
        frames = json_appended(
            frames, json_pack("{sososb}", "method", html_name(text_at(frame, "method")), "place",
                              html_owned_name(place_of(writer, frame)), "own", is_own));
    }
    return frames;
}

static json_t *facts_of(const struct writer *writer, const json_t *finding)
{
    const json_t *pids = json_object_get(finding, "pids");
    json_t *facts =
        json_pack("[o]", html_text("%s a minute, now %s.",
                                   figure_at(finding, "bytes_per_minute", figure_bytes, true).text,
                                   figure_at(finding, "bytes", figure_bytes, false).text));
    if (number_at(finding, "length_per_minute") >= 1)
        facts = json_appended(
            facts, html_text("%.200s of %s %s, %s a minute.%s", text_at(finding, "holder_class"),
                             figure_at(finding, "length", figure_count, false).text,
                             strcmp(text_at(finding, "length_unit"), "bytes") ? "entries" : "bytes",
                             figure_at(finding, "length_per_minute", figure_count, true).text,
                             number_at(finding, "objects_per_minute") < 1
                                 ? " It grows in place, with no new object."
                                 : ""));
    if (writer->has_many_processes)
        facts = json_appended(
            facts, json_array_size(pids) == 1
                       ? html_text("In process %.0f.", json_number_value(json_array_get(pids, 0)))
                       : html_text("In %zu processes.", json_array_size(pids)));
    return facts;
}

/* `owners` each have a "pid" and a "history". */
static json_t *chart_of(const char *title, const json_t *owners, const char *key)
{
    json_t *lines = json_array();
    for (size_t i = 0; i < MIN(json_array_size(owners), CHART_MOST_LINES); i++) {
        const json_t *owner = json_array_get(owners, i);
        const json_t *history = json_object_get(owner, "history");
        json_t *points = json_array();
        for (size_t j = 0; j < MIN(json_array_size(history), MOST_READINGS); j++) {
            double seconds = number_at(json_array_get(history, j), "seconds");
            double amount = number_at(json_array_get(history, j), key);
            if (seconds >= 0 && amount >= 0)
                points = json_appended(
                    points, json_pack("[oo]", html_number(seconds), html_number(amount)));
        }
        json_t *name = json_array_size(owners) > 1 ? html_text("PID %.0f", number_at(owner, "pid"))
                                                   : json_string("");
        lines = json_appended(lines, json_pack("{soso}", "name", name, "points", points));
    }
    return json_pack(
        "{sosssbso}", "title",
        html_text("%s%s", title,
                  json_array_size(owners) > CHART_MOST_LINES ? ", in some processes" : ""),
        "unit", "bytes", "estimated", false, "lines", lines);
}

static bool is_suspect(const json_t *finding)
{
    return !strcmp(text_at(finding, "status"), "growing") ||
           json_is_false(json_object_get(finding, "settled"));
}

static void add_card(struct writer *writer, const json_t *finding)
{
    bool is_growing = !strcmp(text_at(finding, "status"), "growing");
    document_add(
        &writer->document,
        json_pack("{sssssssososososo}", "type", "finding", "tone", is_growing ? "bad" : "doubtful",
                  "status", is_growing ? "Growing" : "Unsettled", "title",
                  html_owned_name(title_of(writer, finding)), "facts", facts_of(writer, finding),
                  "table", parts_table(writer, finding), "stack", stack_of(writer, finding),
                  "chart", chart_of("Size", json_object_get(finding, "processes"), "bytes")));
}

static void add_findings(struct writer *writer, const json_t *findings)
{
    static const struct sheet_column columns[] = {{"Size", "bytes"},
                                                  {"Allocated/min", "count"},
                                                  {"Status", "text"},
                                                  {"Holder or site", "text"},
                                                  {0}};
    struct sheet harmless = {"Not leaks", columns, .order = 0};
    size_t i, suspects = 0;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        if (is_suspect(finding)) {
            if (suspects++ < MOST_CARDS)
                add_card(writer, finding);
            continue;
        }
        bool is_churn = !strcmp(text_at(finding, "status"), "churn");
        sheet_number(&harmless, is_churn ? NAN : number_at(finding, "bytes"));
        sheet_number(&harmless, number_at(finding, "allocated_per_minute"));
        sheet_text(&harmless, "%s", text_at(finding, "status"));
        put_owned(&harmless, title_of(writer, finding));
    }
    if (suspects > MOST_CARDS)
        document_note(&writer->document,
                      "%s findings that grow more slowly are left out of this page. JSON with "
                      "--top 0 has all.",
                      figure_count(suspects - MOST_CARDS).text);
    json_auto_t *table = sheet_finish(&harmless);
    if (suspects == json_array_size(findings))
        return;
    document_heading(&writer->document, "Not leaks");
    document_add(&writer->document, sheet_tabs(json_pack("[O]", table), 0));
}

static void add_verdict(struct writer *writer, const json_t *saved, const char *text)
{
    const char *outcome = text_at(saved, "verdict");
    json_t *paragraphs = prose_opening(text);
    json_t *headline = json_incref(json_array_get(paragraphs, 0));
    (void)json_array_remove(paragraphs, 0);
    writer->directory = text_at(saved, "directory");
    writer->has_many_processes = json_array_size(json_object_get(saved, "processes")) > 1;
    document_add(&writer->document, html_verdict(!strcmp(outcome, "growing") ? "bad"
                                                 : !strcmp(outcome, "clean") ? "good"
                                                                             : "doubtful",
                                                 headline, paragraphs));
    add_findings(writer, json_object_get(saved, "findings"));
}

static void writer_deinit(struct writer *writer)
{
    document_deinit(&writer->document);
}

struct error *html_write_saved_verdict(FILE *file, json_t *saved)
{
    AUTO(writer_deinit) struct writer writer = {0};
    AUTO(capture_deinit) struct capture text = {0};
    const json_t *processes = json_object_get(saved, "processes");
    TRY(capture_begin(&text));
    TRY(capture_end(&text, saved_verdict_write_text(text.file, saved)));
    add_verdict(&writer, saved, text.text);
    if (number_at(saved, "findings_left_out") > 0)
        document_note(&writer.document, "--top left %s findings out of the saved verdict.",
                      figure_at(saved, "findings_left_out", figure_count, false).text);
    document_heading(&writer.document, "Time line");
    document_add(&writer.document,
                 json_pack("{sss[oo]}", "type", "charts", "charts",
                           chart_of("RSS that is in no file", processes, "anonymous_rss_bytes"),
                           chart_of("Objects at each reading", processes, "object_bytes")));
    document_note(&writer.document,
                  "A saved verdict holds no profile, so this page has no flame graph. `memattach "
                  "leaks -o leaks.html` writes one that has.");
    char title[64];
    (void)snprintf(title, sizeof(title), "Leak verdict on PID %.0f", number_at(saved, "pid"));
    return document_write(&writer.document, file, title, text.text);
}

struct error *html_write_verdict(FILE *file, const struct verdict *verdict)
{
    AUTO(writer_deinit) struct writer writer = {0};
    AUTO(selection_deinit) struct selection selection = {0};
    AUTO(capture_deinit) struct capture json = {0};
    AUTO(capture_deinit) struct capture text = {0};
    AUTO(capture_deinit) struct capture profile = {0};
    AUTO_FREE char *title = profile_title(verdict->profile);
    struct report_options options = {.by = ROWS_BY_DEFAULT, .sort = ROWS_MOST_BYTES, .top = 1};
    TRY(title ? capture_begin(&json) : error_no_memory());
    TRY(capture_end(&json, heap_report_leaks(json.file, verdict,
                                             &(struct report_options){.format = REPORT_JSON})));
    json_auto_t *saved = NULL;
    TRY(json_parse_text(json.text, json.size, 0, &saved, NULL));
    TRY(saved ? capture_begin(&text) : error_no_memory());
    TRY(capture_end(&text, saved_verdict_write_text(text.file, saved)));
    TRY(capture_begin(&profile));
    TRY(capture_end(&profile, report_write(profile.file, verdict->profile, &options)));
    TRY(selection_init(&selection, verdict->profile, NULL, NULL));

    options.format = REPORT_HTML;
    if (counts_survivors(&selection.totals))
        options.sort = ROWS_MOST_SURVIVORS;
    add_verdict(&writer, saved, text.text);
    TRY(add_details(&writer.document, &selection, &options, profile.text));
    return document_write(&writer.document, file, title, text.text);
}
