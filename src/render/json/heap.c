/* JSON for the reports on snapshots. */
#include "../formats.h"
#include "memattach/model/class_names.h"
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

static json_t *json_place(const char *file, uint64_t line)
{
    return file ? json_pack("{soso}", "file", json_text(file), "line", json_count(line))
                : json_null();
}

static json_t *json_block(const struct block_fact *block)
{
    return json_joined(json_place(block->file, block->line),
                       json_pack("{sososo}", "count", json_count(block->fact.count), "self",
                                 block->self_class ? json_text(block->self_class) : json_null(),
                                 "locals", json_text(block->locals)));
}

static json_t *json_slices(const struct slice_fact *slices)
{
    return json_pack("{sosososo}", "count", json_count(slices->fact.count), "own_bytes",
                     json_count(slices->own_bytes), "kept_bytes", json_count(slices->fact.bytes),
                     "site", json_place(slices->file, slices->line));
}

static json_t *json_wait(const struct wait_fact *wait)
{
    json_t *stack = json_array();
    for (const struct heap_frame *frame = wait->frames; frame < wait->frames + wait->depth; frame++)
        stack = json_appended(stack, json_with(json_place(frame->file, frame->line), "method",
                                               json_text(frame->method)));
    return json_pack("{sosbsoso}", "count", json_count(wait->fact.count), "fibers", wait->is_fiber,
                     "start", json_place(wait->start_file, wait->start_line), "stack", stack);
}

static json_t *json_with_facts(json_t *row, struct holder_facts facts)
{
    if (facts.block)
        row = json_with(row, "block", json_block(facts.block));
    if (facts.slices)
        row = json_with(row, "slices", json_slices(facts.slices));
    if (facts.wait)
        row = json_with(row, "threads", json_wait(facts.wait));
    if (facts.limit)
        row = json_with(row, "limit",
                        json_pack("{sososs}", "variable", json_text(facts.limit->name), "value",
                                  json_count(facts.limit->value), "unit",
                                  facts.limit->in_bytes ? "bytes" : "entries"));
    return row;
}

static json_t *json_holder(const struct inventory *inventory, const struct inventory_holder *holder)
{
    const struct paths *paths = &inventory->paths;
    json_t *names = json_pack(
        "{soso}", "holder", json_owned_text(paths_describe(paths, holder->path, NULL)), "path",
        json_owned_text(paths_describe(paths, holder->path, inventory->census.totals.items)));
    json_t *figures = json_pack(
        "{sososososososo}", "retained_objects", json_count(holder->objects), "retained_bytes",
        json_count(holder->bytes), "shared_objects", json_count(holder->shared_objects),
        "shared_bytes", json_count(holder->shared_bytes), "shared_with",
        json_sharers(paths, &holder->sharers), "duplicate_bytes",
        json_count(holder->duplicate_bytes), "stack_bytes", json_count(holder->stack_bytes));
    return json_with_facts(json_joined(names, figures), holder->facts);
}

static void put_code(struct json_stream *stream, const struct inventory *inventory,
                     const struct report_options *options)
{
    json_stream_open(stream, "code", '[');
    for (size_t i = 0; i < rows_shown(options, inventory->code.count); i++) {
        const struct inventory_code *code = &inventory->code.items[i];
        json_stream_put(stream, NULL,
                        json_joined(json_pack("{so}", "gem", json_text(code->gem)),
                                    json_amount(code->objects, code->bytes)));
    }
    json_stream_close(stream, ']');
}

static json_t *json_duplicate(const struct inventory *inventory,
                              const struct duplicate_group *group)
{
    const struct heap_node *example = &inventory->heap->nodes.items[group->example];
    const char *value = heap_value_of(inventory->heap, group->example);
    json_t *holders = json_array();
    VEC_EACH (held, &group->paths)
        holders = json_appended(
            holders, json_pack("{soso}", "holder",
                               json_owned_text(paths_describe(&inventory->paths, held->path, NULL)),
                               "copies", json_count(held->copies)));
    json_t *row =
        json_pack("{sososososo}", "wasted_bytes", json_count(group->wasted_bytes), "copies",
                  json_count(group->copies), "bytesize", json_count(example->length), "address",
                  json_sprintf("%#" PRIx64, example->address), "holders", holders);
    return value ? json_with(row, "value", json_text(value)) : row;
}

static void put_duplicates(struct json_stream *stream, const struct inventory *inventory,
                           const struct report_options *options)
{
    const struct duplicates *duplicates = &inventory->duplicates;
    json_stream_put(stream, "duplicated",
                    json_amount(duplicates->copies, duplicates->wasted_bytes));
    json_stream_open(stream, "duplicate_strings", '[');
    for (size_t i = 0; i < rows_shown(options, duplicates->groups.count); i++)
        json_stream_put(stream, NULL, json_duplicate(inventory, &duplicates->groups.items[i]));
    json_stream_close(stream, ']');
}

static void put_rows(struct json_stream *stream, const char *key, const struct inventory_rows *rows,
                     const struct report_options *options)
{
    json_stream_open(stream, key, '[');
    for (size_t i = 0; i < rows_shown(options, rows->count); i++) {
        const struct inventory_row *row = &rows->items[i];
        const char *plain = class_plain_name(row->class_name);
        json_t *item = json_joined(json_site(row->file, row->line, row->class_name),
                                   json_amount(row->objects, row->bytes));
        json_stream_put(stream, NULL,
                        plain == row->class_name ? item
                                                 : json_with(item, "plain_name", json_text(plain)));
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
    for (size_t i = 0; i < rows_shown(options, inventory->holders.count); i++)
        json_stream_put(stream, NULL, json_holder(inventory, &inventory->holders.items[i]));
    json_stream_close(stream, ']');
    put_rows(stream, "classes", &inventory->classes, options);
    put_rows(stream, "sites", &inventory->sites, options);
    put_code(stream, inventory, options);
    put_duplicates(stream, inventory, options);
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
        json_stream_put(
            &stream, NULL,
            json_with_facts(json_pack("{sosososo}", "path",
                                      json_owned_text(why_describe(why, found)), "objects",
                                      json_count(found->objects), "bytes", json_count(found->bytes),
                                      "example", json_example(why->heap, found->example)),
                            why_facts(why, found)));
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
        json_stream_put(
            &stream, NULL,
            json_with_facts(json_joined(json_joined(item, json_figures(&whole, last)), parts),
                            facts_that_matter(holder->facts, whole.bytes[last])));
    }
    json_stream_close(&stream, ']');
    json_stream_put(&stream, "classes", json_parts(&growth->classes, last, options));
    return json_stream_end_report(&stream);
}
