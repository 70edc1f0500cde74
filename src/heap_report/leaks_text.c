#include "leaks.h"
#include "memattach/model/source.h"
#include "memattach/report/memory_parts.h"

#include <math.h>
#include <string.h>

#define PARTS_SHOWN 5
#define FRAMES_SHOWN 6
#define INNERMOST_FRAMES 2
#define HOLDER_WIDTH 66

static struct figure signed_figure(double amount, struct figure (*format)(uint64_t))
{
    uint64_t size = (uint64_t)llround(fabs(amount));
    return amount < 0 ? figure_change(size, 0, format) : figure_change(0, size, format);
}

static const char *short_path(const struct verdict *verdict, const char *file)
{
    return source_of(file, verdict->profile->directory).short_path;
}

static void put_summary(struct page *page, const struct verdict *verdict)
{
    const struct profile *profile = verdict->profile;
    size_t snapshots = 0, growing = 0;
    double pause = profile->longest_pause_seconds;
    VEC_EACH (process, &verdict->processes) {
        snapshots += process->series->snapshots;
        pause = MAX(pause, process->series->longest_pause);
    }
    VEC_EACH (finding, &verdict->findings)
        growing += finding->status == FINDING_GROWING;
    if (verdict->outcome == OUTCOME_GROWING)
        page_line(page, STYLE_WARNING, "Verdict: growing, in %zu place%s, by %s a minute.", growing,
                  plural(growing),
                  figure_bytes((uint64_t)MAX(verdict->explained_per_minute, 0)).text);
    else if (verdict->outcome == OUTCOME_CLEAN)
        page_line(page, STYLE_HEADING, "Verdict: clean. Nothing kept growing under this load.");
    else
        page_line(page, STYLE_WARNING, "Verdict: inconclusive.");

    char who[48];
    (void)snprintf(who, sizeof(who), profile->processes.count ? "%d processes" : "PID %d",
                   profile->processes.count ? (int)profile->processes.count : profile->pid);
    page_paragraph(page, STYLE_PLAIN,
                   "%s, Ruby %s, %s: %s objects allocated, %zu snapshot%s, longest pause %s.", who,
                   profile->ruby_version, figure_seconds(profile->duration_seconds).text,
                   figure_count(profile->totals.allocated).text, snapshots, plural(snapshots),
                   figure_seconds(pause).text);
    if (growing && verdict->rss_per_minute > 0)
        page_paragraph(page, STYLE_PLAIN, "RSS grew by %s a minute, and these explain %s of that.",
                       figure_bytes((uint64_t)verdict->rss_per_minute).text,
                       figure_share(explained_share(verdict)).text);
    else if (growing)
        page_paragraph(page, STYLE_PLAIN, "RSS did not grow: the heap still had room.");
    else if (verdict->rss_per_minute != 0)
        page_paragraph(page, STYLE_PLAIN, "RSS changed by %s a minute.",
                       signed_figure(verdict->rss_per_minute, figure_bytes).text);
    if (profile->memory.rss_bytes)
        page_paragraph(page, STYLE_PLAIN, "%s", memory_division(&profile->memory).text);
}

/* The innermost frames, and then those of the application. */
static void put_stack(struct page *page, const struct verdict *verdict,
                      const struct finding *finding)
{
    const struct profile *profile = finding_profile(verdict, finding);
    const struct profile_stack *stack = finding->stack;
    struct table table = {.page = page};
    size_t count, shown = 0;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    table_column(&table, COLUMN_NAME, "Stack");
    table_column(&table, COLUMN_NAME, "");
    for (size_t i = 0; i < count && shown < FRAMES_SHOWN; i++) {
        const struct profile_frame *frame = &profile->frames.items[frames[i]];
        struct source source = source_of(frame->file, profile->directory);
        if (frame->is_c || (shown >= INNERMOST_FRAMES && source.origin != SOURCE_APPLICATION))
            continue;
        table_cell(&table, "%s", profile_frame_name(frame));
        table_cell(&table, "%s:%u", source.short_path, frame->line);
        shown++;
    }
    table_print(&table);
}

static void put_parts(struct page *page, const struct verdict *verdict,
                      const struct finding_parts *parts, bool is_native)
{
    struct table table = {.page = page};
    table_column(&table, COLUMN_FIGURE, "Bytes/min");
    table_column(&table, COLUMN_FIGURE, is_native ? "Blocks/min" : "Objects/min");
    table_column(&table, COLUMN_NAME, is_native ? "Library!function" : "Class");
    table_column(&table, COLUMN_NAME, parts->items->file ? "Site" : "");
    for (size_t i = 0; i < MIN(parts->count, PARTS_SHOWN); i++) {
        const struct finding_part *part = &parts->items[i];
        table_cell(&table, "%s", signed_figure(part->bytes_per_minute, figure_bytes).text);
        table_cell(&table, "%s", signed_figure(part->objects_per_minute, figure_count).text);
        table_cell(&table, "%s", part->class_name);
        if (part->file)
            table_cell(&table, "%s:%u", short_path(verdict, part->file), part->line);
        else
            table_cell(&table, "%s", "");
    }
    if (parts->count > PARTS_SHOWN)
        table_note(&table, 2, "and %zu more", parts->count - PARTS_SHOWN);
    table_print(&table);
}

/* Malloc'ed, or null. */
static char *title_of(const struct verdict *verdict, const struct finding *finding)
{
    char *title;
    const struct finding_part *site = finding->sites.items;
    if (finding->has_holder)
        return paths_holder(&verdict->evidence->paths, finding->path);
    if (finding->is_native)
        return asprintf(&title, "blocks from malloc, in %s", finding->holder_class) < 0 ? NULL
                                                                                        : title;
    if (!finding->path || !site)
        return strdup("a little in each of many places");
    return asprintf(&title, "%s:%u", short_path(verdict, site->file), site->line) < 0 ? NULL
                                                                                      : title;
}

static void put_growth(struct page *page, const struct verdict *verdict,
                       const struct finding *finding)
{
    AUTO_FREE char *title = title_of(verdict, finding);
    char where[48] = "";
    if (verdict->processes.count > 1)
        (void)snprintf(where, sizeof(where),
                       finding->pids.count > 1 ? ", in %d processes" : ", in process %d",
                       finding->pids.count > 1 ? (int)finding->pids.count : finding->pids.items[0]);
    page_blank(page);
    page_paragraph(page, STYLE_HEADING, "%s: %s",
                   finding->status == FINDING_GROWING ? "Growing" : "Unsettled",
                   title ? title : "");
    page_line(page, STYLE_PLAIN, "  %s a minute, now %s%s.",
              signed_figure(finding->bytes_per_minute, figure_bytes).text,
              figure_bytes(finding->bytes).text, where);
    if (finding->length_per_minute >= 1)
        page_line(page, STYLE_PLAIN, "  %s of %s %s, %s a minute%s.", finding->holder_class,
                  figure_count(finding->length).text, finding->is_text ? "bytes" : "entries",
                  signed_figure(finding->length_per_minute, figure_count).text,
                  finding->objects_per_minute < 1 ? ". It grows in place, with no new object" : "");
    const struct finding_parts *parts = finding->sites.count ? &finding->sites : &finding->classes;
    if (parts->count && (finding->length_per_minute < 1 || finding->objects_per_minute >= 1))
        put_parts(page, verdict, parts, finding->is_native);
    if (finding->stack)
        put_stack(page, verdict, finding);
}

static void put_harmless(struct page *page, const struct verdict *verdict,
                         const struct finding *first, const struct finding *end)
{
    struct table table = {.page = page};
    page_blank(page);
    page_line(page, STYLE_HEADING, "Not leaks");
    table_column(&table, COLUMN_NAME, "Status");
    table_column(&table, COLUMN_FIGURE, "Size");
    table_column(&table, COLUMN_NAME, "Holder or site");
    for (const struct finding *finding = first; finding < end; finding++) {
        table_cell(&table, "%s", status_name(finding));
        if (finding->status == FINDING_CHURN)
            table_cell(&table, "%s objects/min",
                       figure_count((uint64_t)finding->allocated_per_minute).text);
        else
            table_cell(&table, "%s", figure_bytes(finding->bytes).text);
        put_path_cell(&table, title_of(verdict, finding), HOLDER_WIDTH - 4);
    }
    table_print(&table);
}

struct error *leaks_write_text(FILE *file, const struct verdict *verdict,
                               const struct report_options *options)
{
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = options->colour};
    size_t shown = rows_shown(options, verdict->findings.count), i = 0;
    const struct finding *findings = verdict->findings.items;
    put_summary(&page, verdict);
    VEC_EACH (warning, &verdict->profile->warnings)
        page_paragraph(&page, STYLE_WARNING, "Warning: %s", warning->message);
    if (*memory_advice(&verdict->profile->memory).text)
        page_paragraph(&page, STYLE_PLAIN, "Note: %s",
                       memory_advice(&verdict->profile->memory).text);
    VEC_EACH (note, &verdict->notes)
        page_paragraph(&page, STYLE_PLAIN, "Note: %s", *note);
    for (; i < shown && findings[i].status <= FINDING_UNSETTLED; i++)
        put_growth(&page, verdict, &findings[i]);
    if (i < shown)
        put_harmless(&page, verdict, &findings[i], &findings[shown]);
    if (shown < verdict->findings.count)
        page_line(&page, STYLE_FAINT, "%zu more with --top 0.", verdict->findings.count - shown);
    return page_finish(&page);
}
