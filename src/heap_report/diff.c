#include "memattach/model/source.h"
#include "parts.h"

#define PATH_WIDTH 52
#define PARTS_SHOWN 3

static const char *subject_of(size_t snapshot)
{
    return snapshot == 0   ? "the 1st snapshot"
           : snapshot == 1 ? "the 2nd snapshot"
                           : "the 3rd snapshot";
}

static bool has_grown(const struct growth_part *part, size_t last)
{
    return part->bytes[last] > part->bytes[0];
}

static bool has_changed(const struct growth_part *part, size_t last)
{
    return part->bytes[last] != part->bytes[0] || part->objects[last] != part->objects[0];
}

static bool grew_throughout(const struct growth_holder *holder, size_t last)
{
    bool grew = true;
    for (size_t i = 1; i <= last; i++)
        grew &= holder->totals[i].bytes > holder->totals[i - 1].bytes;
    return grew;
}

static void put_columns(struct table *table, size_t last, const char *name)
{
    table_column(table, COLUMN_FIGURE, last == 1 ? "Growth" : "1st to 2nd");
    if (last > 1)
        table_column(table, COLUMN_FIGURE, "2nd to 3rd");
    table_column(table, COLUMN_FIGURE, "Objects");
    table_column(table, COLUMN_FIGURE, "Now");
    table_column(table, COLUMN_NAME, name);
}

static void put_figures(struct table *table, const struct growth_part *part, size_t last)
{
    for (size_t i = 1; i <= last; i++)
        table_cell(table, "%s",
                   figure_change(part->bytes[i - 1], part->bytes[i], figure_bytes).text);
    table_cell(table, "%s",
               figure_change(part->objects[0], part->objects[last], figure_count).text);
    table_cell(table, "%s", figure_bytes(part->bytes[last]).text);
}

static struct growth_part whole_of(const struct growth_holder *holder, size_t last)
{
    struct growth_part whole = {0};
    for (size_t i = 0; i <= last; i++) {
        whole.objects[i] = holder->totals[i].objects;
        whole.bytes[i] = holder->totals[i].bytes;
    }
    return whole;
}

static void put_parts(struct table *table, const struct growth_parts *parts, size_t last)
{
    for (size_t i = 0; i < MIN(parts->count, PARTS_SHOWN); i++) {
        const struct growth_part *part = &parts->items[i];
        struct figure change = figure_change(part->objects[0], part->objects[last], figure_count);
        if (part->objects[last] <= part->objects[0])
            continue;
        if (part->file)
            table_note(table, last + 2, "  %s %s at %s:%u", change.text, part->class_name,
                       source_of(part->file, "").short_path, part->line);
        else
            table_note(table, last + 2, "  %s %s", change.text, part->class_name);
    }
}

static void put_holders(struct page *page, const struct growth_input *input,
                        const struct growth *growth, const struct report_options *options)
{
    size_t last = input->clock.count - 1, count = 0;
    VEC_EACH (holder, &growth->holders)
        count += holder->totals[last].bytes > holder->totals->bytes;
    size_t shown = rows_shown(options, count);
    put_heading(page, count ? "Holders that grew" : "No holder grew.", shown, count);
    if (!count)
        return;
    struct table table = {.page = page};
    put_columns(&table, last, "Holder");
    for (size_t i = 0; i < shown; i++) {
        const struct growth_holder *holder = &growth->holders.items[i];
        struct growth_part whole = whole_of(holder, last);
        put_figures(&table, &whole, last);
        put_path_cell(
            &table, paths_describe(input->paths, holder->path, input->censuses[last]->totals.items),
            PATH_WIDTH + (last == 1 ? 12 : 0));
        put_parts(&table, holder->sites.count ? &holder->sites : &holder->classes, last);
    }
    table_print(&table);
}

static void put_classes(struct page *page, const struct growth_parts *classes, size_t last,
                        const struct report_options *options)
{
    size_t count = 0;
    VEC_EACH (part, classes)
        count += has_grown(part, last);
    if (!count)
        return;
    struct table table = {.page = page};
    put_heading(page, "Classes that grew", rows_shown(options, count), count);
    put_columns(&table, last, "Class");
    for (size_t i = 0; i < rows_shown(options, count); i++) {
        put_figures(&table, &classes->items[i], last);
        table_cell(&table, "%s", classes->items[i].class_name);
    }
    table_print(&table);
}

static struct error *write_text(FILE *file, const struct growth_input *input,
                                const struct growth *growth, const struct report_options *options)
{
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = options->colour};
    size_t last = input->clock.count - 1;
    const struct census *before = input->censuses[0], *after = input->censuses[last];
    page_paragraph(&page, STYLE_HEADING, "Reachable objects: %s to %s (%s). In use: %s to %s (%s).",
                   figure_count(before->objects).text, figure_count(after->objects).text,
                   figure_change(before->objects, after->objects, figure_count).text,
                   figure_bytes(before->bytes).text, figure_bytes(after->bytes).text,
                   figure_change(before->bytes, after->bytes, figure_bytes).text);
    for (size_t i = 0; i <= last; i++)
        put_gaps(&page, &input->censuses[i]->gaps, subject_of(i));
    put_holders(&page, input, growth, options);
    put_classes(&page, &growth->classes, last, options);
    return page_finish(&page);
}

static json_t *json_figures(const struct growth_part *part, size_t last)
{
    json_t *objects = json_array(), *bytes = json_array();
    for (size_t i = 0; i <= last; i++) {
        objects = json_appended(objects, json_count(part->objects[i]));
        bytes = json_appended(bytes, json_count(part->bytes[i]));
    }
    return json_pack("{sIsIsoso}", "added_objects",
                     (json_int_t)growth_of(part->objects[0], part->objects[last]), "added_bytes",
                     (json_int_t)growth_of(part->bytes[0], part->bytes[last]), "objects", objects,
                     "bytes", bytes);
}

static json_t *json_parts(const struct growth_parts *parts, size_t last,
                          const struct report_options *options)
{
    json_t *list = json_array();
    VEC_EACH (part, parts)
        if (has_changed(part, last) && json_array_size(list) < rows_shown(options, parts->count))
            list =
                json_appended(list, json_joined(json_site(part->file, part->line, part->class_name),
                                                json_figures(part, last)));
    return list;
}

static struct error *write_json(FILE *file, const struct growth_input *input,
                                const struct growth *growth, const struct report_options *options)
{
    struct json_stream stream = {.file = file};
    size_t last = input->clock.count - 1;
    struct growth_part totals = {0};
    json_t *warnings = json_array();
    for (size_t i = 0; i <= last; i++) {
        warnings = json_with_gaps(warnings, &input->censuses[i]->gaps, subject_of(i));
        totals.objects[i] = input->censuses[i]->objects;
        totals.bytes[i] = input->censuses[i]->bytes;
    }
    json_begin(&stream, "snapshot_diff");
    json_stream_put(&stream, "warnings", warnings);
    json_stream_put(&stream, "totals", json_figures(&totals, last));
    json_stream_open(&stream, "holders", '[');
    for (size_t i = 0; i < rows_shown(options, growth->holders.count); i++) {
        const struct growth_holder *holder = &growth->holders.items[i];
        struct growth_part whole = whole_of(holder, last);
        json_t *item =
            json_pack("{sosb}", "holder", json_owned_text(paths_holder(input->paths, holder->path)),
                      "grew_throughout", grew_throughout(holder, last));
        json_t *parts = json_pack("{soso}", "classes", json_parts(&holder->classes, last, options),
                                  "sites", json_parts(&holder->sites, last, options));
        json_stream_put(&stream, NULL,
                        json_joined(json_joined(item, json_figures(&whole, last)), parts));
    }
    json_stream_close(&stream, ']');
    json_stream_put(&stream, "classes", json_parts(&growth->classes, last, options));
    return json_end(&stream);
}

struct error *heap_report_diff(FILE *file, const struct growth_input *input,
                               const struct growth *growth, const struct report_options *options)
{
    return (options->format == REPORT_JSON ? write_json : write_text)(file, input, growth, options);
}
