/* The report on the paths that keep some objects alive. */
#include "memattach/model/source.h"
#include "memattach/report/views.h"
#include "notes.h"

#include <inttypes.h>

static void add_example(struct block *table, const struct heap *heap, uint32_t node)
{
    uint32_t line;
    const char *file = heap_site_of(heap, heap->nodes.items[node].site, &line);
    const char *value = heap_value_of(heap, node);
    uint64_t address = heap->nodes.items[node].address;
    if (file)
        row_note(table, "such as %#" PRIx64 ", allocated at %s:%u", address,
                 source_of(file, "").short_path, line);
    else
        row_note(table, "such as %#" PRIx64, address);
    if (value)
        row_note(table, "\"%s\"", value);
}

static void explain_no_match(struct block *summary, const struct why *why)
{
    if (why->kind == WHY_SITE && !why->heap->sites.entries.count)
        add_block(summary, BLOCK_WARNING,
                  "The snapshot does not say where any object was allocated. `memattach why "
                  "FILE:LINE -p PID` watches allocations first, and then takes one that does.");
    else if (why->kind == WHY_ADDRESS)
        add_block(summary, BLOCK_PARAGRAPH, "No object is at that address in this snapshot.");
    VEC_EACH (name, &why->near_names)
        add_block(summary, BLOCK_PARAGRAPH, "There is a class with a similar name: %s", *name);
}

void view_why(struct block *root, const struct why *why, const struct report_options *options)
{
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    add_block(summary, BLOCK_HEADLINE, "%s: %s reachable object%s, %s", why->target,
              figure_count(why->objects).text, plural(why->objects), figure_bytes(why->bytes).text);
    if (why->garbage_objects)
        add_block(summary, BLOCK_PARAGRAPH, "Garbage that nothing holds: %s object%s.",
                  figure_count(why->garbage_objects).text, plural(why->garbage_objects));
    else if (!why->objects)
        explain_no_match(summary, why);
    add_gaps(summary, &why->heap->gaps, snapshot_name(0, 1));

    struct block *table = add_block(root, BLOCK_TABLE, "Paths from the roots");
    size_t end = table_limit(table, rows_shown(options, why->found.count), why->found.count);
    for (size_t i = 0; i < end; i++) {
        const struct why_path *found = &why->found.items[i];
        table_row(table, false);
        cell_count(table, "Objects", found->objects);
        cell_bytes(table, "Bytes", found->bytes);
        struct holder_notes notes = {.table = table};
        note_facts(&notes, why_facts(why, found));
        cell_path_with_notes(&notes, "Path", why_describe(why, found));
        add_example(table, why->heap, found->example);
    }
}
