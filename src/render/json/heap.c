/* JSON for the reports on snapshots. */
#include "../formats.h"
#include "memattach/model/json_stream.h"

#include <inttypes.h>

/* Frees `text`. */
static json_t *json_owned_text(char *text)
{
    json_t *json = text ? json_text(text) : NULL;
    free(text);
    return json;
}

static json_t *json_with_gaps(json_t *warnings, const struct heap_gaps *gaps, const char *subject)
{
    struct gap_warnings found = gaps_describe(gaps, subject);
    VEC_EACH (warning, &found)
        warnings = json_appended(warnings, json_warning(warning->code, warning->message));
    return warnings;
}

static json_t *json_amount(uint64_t objects, uint64_t bytes)
{
    return json_pack("{soso}", "objects", json_count(objects), "bytes", json_count(bytes));
}

static json_t *json_sharers(const struct paths *paths, const struct sharers *sharers)
{
    json_t *list = json_array();
    VEC_EACH (sharer, sharers)
        list = json_appended(
            list, json_owned_text(paths_describe_edge(paths, sharer->path, sharer->label)));
    return list;
}

static void put_rows(struct json_stream *stream, const char *key, const struct inventory_rows *rows,
                     const struct report_options *options)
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

void put_snapshot_members(struct json_stream *stream, const struct inventory *inventory,
                          json_t *warnings, const struct report_options *options)
{
    json_stream_put(stream, "warnings",
                    json_with_gaps(warnings, &inventory->census.gaps, snapshot_name(0, 1)));
    json_stream_put(stream, "totals", json_amount(inventory->objects, inventory->bytes));
    json_stream_put(stream, "garbage",
                    json_amount(inventory->garbage_objects, inventory->garbage_bytes));
    json_stream_open(stream, "holders", '[');
    for (size_t i = 0; i < rows_shown(options, inventory->holders.count); i++) {
        const struct inventory_holder *holder = &inventory->holders.items[i];
        json_stream_put(
            stream, NULL,
            json_pack("{sososososososo}", "holder",
                      json_owned_text(paths_describe(&inventory->paths, holder->path, NULL)),
                      "path",
                      json_owned_text(paths_describe(&inventory->paths, holder->path,
                                                     inventory->census.totals.items)),
                      "retained_objects", json_count(holder->objects), "retained_bytes",
                      json_count(holder->bytes), "shared_bytes", json_count(holder->shared_bytes),
                      "shared_objects", json_count(holder->shared_objects), "shared_with",
                      json_sharers(&inventory->paths, &holder->sharers)));
    }
    json_stream_close(stream, ']');
    put_rows(stream, "classes", &inventory->classes, options);
    put_rows(stream, "sites", &inventory->sites, options);
}

struct error *write_snapshot_json(FILE *file, const struct inventory *inventory,
                                  const struct report_options *options)
{
    struct json_stream stream = json_stream_begin_report(file, "snapshot");
    if (inventory->heap->memory.rss_bytes)
        json_stream_put(&stream, "memory", memory_to_json(&inventory->heap->memory));
    put_snapshot_members(&stream, inventory, json_array(), options);
    return json_stream_end_report(&stream);
}

static json_t *json_example(const struct heap *heap, uint32_t node)
{
    uint32_t line;
    const char *file = heap_site_of(heap, heap->nodes.items[node].site, &line);
    const char *value = heap_value_of(heap, node);
    json_t *example = json_joined(
        json_pack("{so}", "address", json_sprintf("%#" PRIx64, heap->nodes.items[node].address)),
        json_site(file, line, heap_kind_of(heap, node)->name));
    return value ? json_with(example, "value", json_text(value)) : example;
}

struct error *write_why_json(FILE *file, const struct why *why,
                             const struct report_options *options)
{
    struct json_stream stream = json_stream_begin_report(file, "why");
    json_stream_put_members(&stream,
                            json_pack("{sosososo}", "target", json_text(why->target), "objects",
                                      json_count(why->objects), "bytes", json_count(why->bytes),
                                      "garbage_objects", json_count(why->garbage_objects)));
    json_stream_put(&stream, "warnings",
                    json_with_gaps(json_array(), &why->heap->gaps, snapshot_name(0, 1)));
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
    return json_stream_end_report(&stream);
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

static json_t *json_figures(const struct growth_part *part, size_t last)
{
    return json_pack(
        "{sIsIsoso}", "added_objects", (json_int_t)growth_of(part->objects[0], part->objects[last]),
        "added_bytes", (json_int_t)growth_of(part->bytes[0], part->bytes[last]), "objects",
        json_counts(part->objects, last + 1), "bytes", json_counts(part->bytes, last + 1));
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

struct error *write_snapshot_diff_json(FILE *file, const struct growth_input *input,
                                       const struct growth *growth,
                                       const struct report_options *options)
{
    size_t last = input->clock.count - 1;
    struct growth_part totals = {0};
    json_t *warnings = json_array();
    for (size_t i = 0; i <= last; i++) {
        warnings = json_with_gaps(warnings, &input->censuses[i]->gaps, snapshot_name(i, last + 1));
        totals.objects[i] = input->censuses[i]->objects;
        totals.bytes[i] = input->censuses[i]->bytes;
    }
    struct json_stream stream = json_stream_begin_report(file, "snapshot_diff");
    json_stream_put(&stream, "warnings", warnings);
    json_stream_put(&stream, "totals", json_figures(&totals, last));
    json_stream_open(&stream, "holders", '[');
    for (size_t i = 0; i < rows_shown(options, growth->holders.count); i++) {
        const struct growth_holder *holder = &growth->holders.items[i];
        struct growth_part whole = growth_whole(holder);
        json_t *item = json_pack("{sosbso}", "holder",
                                 json_owned_text(paths_describe(input->paths, holder->path, NULL)),
                                 "grew_throughout", grew_throughout(holder, last), "shared_with",
                                 json_sharers(input->paths, &holder->sharers));
        json_t *parts = json_pack("{soso}", "classes", json_parts(&holder->classes, last, options),
                                  "sites", json_parts(&holder->sites, last, options));
        json_stream_put(&stream, NULL,
                        json_joined(json_joined(item, json_figures(&whole, last)), parts));
    }
    json_stream_close(&stream, ']');
    json_stream_put(&stream, "classes", json_parts(&growth->classes, last, options));
    return json_stream_end_report(&stream);
}
