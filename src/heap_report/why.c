#include "memattach/model/source.h"
#include "parts.h"

#include <inttypes.h>

#define PATH_WIDTH 76
#define PATH_COLUMN 2

static void put_example(struct table *table, const struct heap *heap, uint32_t node)
{
    uint32_t line;
    const char *file = heap_site_of(heap, heap->nodes.items[node].site, &line);
    const char *value = heap_value_of(heap, node);
    uint64_t address = heap->nodes.items[node].address;
    if (file)
        table_note(table, PATH_COLUMN, "such as %#" PRIx64 ", born at %s:%u", address,
                   source_of(file, "").short_path, line);
    else
        table_note(table, PATH_COLUMN, "such as %#" PRIx64, address);
    if (value)
        table_note(table, PATH_COLUMN, "\"%s\"", value);
}

static void put_absence(struct page *page, const struct why *why)
{
    if (why->kind == WHY_SITE && !why->heap->sites.entries.count)
        page_paragraph(
            page, STYLE_WARNING,
            "The snapshot does not say where any object was born. `memattach why "
            "FILE:LINE -p PID` watches allocations first, and then takes one that does.");
    else if (why->kind == WHY_ADDRESS)
        page_paragraph(page, STYLE_PLAIN, "No object is at that address in this snapshot.");
    VEC_EACH (name, &why->near_names)
        page_line(page, STYLE_PLAIN, "There is a class with a like name: %s", *name);
}

static struct error *write_text(FILE *file, const struct why *why,
                                const struct report_options *options)
{
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = options->colour};
    page_line(&page, STYLE_HEADING, "%s: %s reachable object%s, %s", why->target,
              figure_count(why->objects).text, plural(why->objects), figure_bytes(why->bytes).text);
    if (why->garbage_objects)
        page_paragraph(&page, STYLE_PLAIN, "Garbage that nothing holds: %s object%s.",
                       figure_count(why->garbage_objects).text, plural(why->garbage_objects));
    else if (!why->objects)
        put_absence(&page, why);
    put_gaps(&page, &why->heap->gaps, "the snapshot");
    if (!why->objects)
        return page_finish(&page);

    size_t shown = rows_shown(options, why->found.count);
    struct table table = {.page = &page};
    put_heading(&page, "Shortest paths from the roots", shown, why->found.count);
    table_column(&table, COLUMN_FIGURE, "Objects");
    table_column(&table, COLUMN_FIGURE, "Bytes");
    table_column(&table, COLUMN_NAME, "Path");
    for (size_t i = 0; i < shown; i++) {
        const struct why_path *found = &why->found.items[i];
        table_cell(&table, "%s", figure_count(found->objects).text);
        table_cell(&table, "%s", figure_bytes(found->bytes).text);
        put_path_cell(&table, why_describe(why, found), PATH_WIDTH);
        put_example(&table, why->heap, found->example);
    }
    table_print(&table);
    return page_finish(&page);
}

static json_t *json_example(const struct heap *heap, uint32_t node)
{
    uint32_t line;
    const char *file = heap_site_of(heap, heap->nodes.items[node].site, &line);
    const char *value = heap_value_of(heap, node);
    json_t *example = json_joined(
        json_pack("{so}", "address", json_sprintf("%#" PRIx64, heap->nodes.items[node].address)),
        json_site(file, line, heap_kind_of(heap, node)->name));
    return value ? json_joined(example, json_pack("{so}", "value", json_text(value))) : example;
}

static struct error *write_json(FILE *file, const struct why *why,
                                const struct report_options *options)
{
    struct json_stream stream = {.file = file};
    json_begin(&stream, "why");
    json_stream_put_members(&stream,
                            json_pack("{sosososo}", "target", json_text(why->target), "objects",
                                      json_count(why->objects), "bytes", json_count(why->bytes),
                                      "garbage_objects", json_count(why->garbage_objects)));
    json_stream_put(&stream, "warnings",
                    json_with_gaps(json_array(), &why->heap->gaps, "the snapshot"));
    json_stream_open(&stream, "paths", '[');
    for (size_t i = 0; i < rows_shown(options, why->found.count); i++) {
        const struct why_path *found = &why->found.items[i];
        json_stream_put(&stream, NULL,
                        json_pack("{sosososo}", "path", json_owned_text(why_describe(why, found)),
                                  "objects", json_count(found->objects), "bytes",
                                  json_count(found->bytes), "example",
                                  json_example(why->heap, found->example)));
    }
    json_stream_close(&stream, ']');
    return json_end(&stream);
}

struct error *heap_report_why(FILE *file, const struct why *why,
                              const struct report_options *options)
{
    return (options->format == REPORT_JSON ? write_json : write_text)(file, why, options);
}
