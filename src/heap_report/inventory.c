#include "memattach/model/source.h"
#include "parts.h"

#define PATH_WIDTH 58

static double share_of(const struct inventory *inventory, uint64_t bytes)
{
    return inventory->bytes ? (double)bytes / (double)inventory->bytes : 0;
}

static char *describe(const struct inventory *inventory, const struct inventory_holder *holder)
{
    return paths_describe(&inventory->paths, holder->path, inventory->census.totals.items);
}

static void put_holders(struct page *page, const struct inventory *inventory, size_t shown)
{
    struct table table = {.page = page};
    bool has_shared = false;
    for (size_t i = 0; i < shown; i++)
        has_shared |= inventory->holders.items[i].shared_bytes > 0;
    put_heading(page, "Holders, by the bytes that they keep alive", shown,
                inventory->holders.count);
    table_column(&table, COLUMN_FIGURE, "Retained");
    table_column(&table, COLUMN_FIGURE, "Share");
    table_column(&table, COLUMN_FIGURE, "Objects");
    if (has_shared)
        table_column(&table, COLUMN_FIGURE, "Shared");
    table_column(&table, COLUMN_NAME, "Holder");
    for (size_t i = 0; i < shown; i++) {
        const struct inventory_holder *holder = &inventory->holders.items[i];
        table_cell(&table, "%s", figure_bytes(holder->bytes).text);
        table_cell(&table, "%s", figure_share(share_of(inventory, holder->bytes)).text);
        table_cell(&table, "%s", figure_count(holder->objects).text);
        if (has_shared)
            table_cell(&table, "%s",
                       holder->shared_bytes ? figure_bytes(holder->shared_bytes).text : "");
        put_path_cell(&table, describe(inventory, holder), PATH_WIDTH + (has_shared ? 0 : 10));
    }
    table_print(&table);
    if (has_shared)
        page_line(page, STYLE_FAINT, "  Shared: its members that something else holds as well.");
}

static void put_rows(struct page *page, const struct inventory *inventory,
                     const struct inventory_rows *rows, size_t shown)
{
    bool by_site = rows == &inventory->sites;
    struct table table = {.page = page};
    put_heading(page, by_site ? "Sites, where they are known, by bytes" : "Classes, by bytes",
                shown, rows->count);
    table_column(&table, COLUMN_FIGURE, "Bytes");
    table_column(&table, COLUMN_FIGURE, "Share");
    table_column(&table, COLUMN_FIGURE, "Objects");
    table_column(&table, COLUMN_NAME, "Class");
    if (by_site)
        table_column(&table, COLUMN_NAME, "Site");
    for (size_t i = 0; i < shown; i++) {
        const struct inventory_row *row = &rows->items[i];
        table_cell(&table, "%s", figure_bytes(row->bytes).text);
        table_cell(&table, "%s", figure_share(share_of(inventory, row->bytes)).text);
        table_cell(&table, "%s", figure_count(row->objects).text);
        table_cell(&table, "%s", row->class_name);
        if (by_site)
            table_cell(&table, "%s:%u", source_of(row->file, "").short_path, row->line);
    }
    table_print(&table);
}

static struct error *write_text(FILE *file, const struct inventory *inventory,
                                const struct report_options *options)
{
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = options->colour};
    page_line(&page, STYLE_HEADING, "%s reachable objects, %s",
              figure_count(inventory->objects).text, figure_bytes(inventory->bytes).text);
    if (inventory->garbage_objects)
        page_paragraph(&page, STYLE_PLAIN, "Left out as garbage: %s object%s, %s.",
                       figure_count(inventory->garbage_objects).text,
                       plural(inventory->garbage_objects),
                       figure_bytes(inventory->garbage_bytes).text);
    put_gaps(&page, &inventory->census.gaps, "the snapshot");
    put_holders(&page, inventory, rows_shown(options, inventory->holders.count));
    put_rows(&page, inventory, &inventory->classes, rows_shown(options, inventory->classes.count));
    if (inventory->sites.count)
        put_rows(&page, inventory, &inventory->sites, rows_shown(options, inventory->sites.count));
    return page_finish(&page);
}

static json_t *json_amount(uint64_t objects, uint64_t bytes)
{
    return json_pack("{soso}", "objects", json_count(objects), "bytes", json_count(bytes));
}

static void put_json_rows(struct json_stream *stream, const char *key,
                          const struct inventory_rows *rows, const struct report_options *options)
{
    json_stream_open(stream, key, '[');
    for (size_t i = 0; i < rows_shown(options, rows->count); i++) {
        const struct inventory_row *row = &rows->items[i];
        json_stream_put(stream, NULL,
                        json_joined(json_site(row->file, row->line, row->class_name),
                                    json_amount(row->objects, row->bytes)));
    }
    json_stream_close(stream, ']');
}

static struct error *write_json(FILE *file, const struct inventory *inventory,
                                const struct report_options *options)
{
    struct json_stream stream = {.file = file};
    json_begin(&stream, "snapshot");
    json_stream_put(&stream, "warnings",
                    json_with_gaps(json_array(), &inventory->census.gaps, "the snapshot"));
    json_stream_put(&stream, "totals", json_amount(inventory->objects, inventory->bytes));
    json_stream_put(&stream, "garbage",
                    json_amount(inventory->garbage_objects, inventory->garbage_bytes));
    json_stream_open(&stream, "holders", '[');
    for (size_t i = 0; i < rows_shown(options, inventory->holders.count); i++) {
        const struct inventory_holder *holder = &inventory->holders.items[i];
        json_stream_put(&stream, NULL,
                        json_pack("{sososososo}", "holder",
                                  json_owned_text(paths_holder(&inventory->paths, holder->path)),
                                  "path", json_owned_text(describe(inventory, holder)),
                                  "retained_objects", json_count(holder->objects), "retained_bytes",
                                  json_count(holder->bytes), "shared_bytes",
                                  json_count(holder->shared_bytes)));
    }
    json_stream_close(&stream, ']');
    put_json_rows(&stream, "classes", &inventory->classes, options);
    put_json_rows(&stream, "sites", &inventory->sites, options);
    return json_end(&stream);
}

struct error *heap_report_inventory(FILE *file, const struct inventory *inventory,
                                    const struct report_options *options)
{
    return (options->format == REPORT_JSON ? write_json : write_text)(file, inventory, options);
}
