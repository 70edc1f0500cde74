/* The report on what grew between two or three snapshots. */
#include "memattach/model/class_names.h"
#include "memattach/model/source.h"
#include "memattach/report/views.h"
#include "notes.h"

#define PARTS_SHOWN 3

static void add_row(struct block *table, const struct growth_part *part, size_t last)
{
    table_row(table, false);
    for (size_t i = 1; i <= last; i++)
        cell_number(table,
                    last == 1 ? "Growth"
                    : i == 1  ? "1st to 2nd"
                              : "2nd to 3rd",
                    UNIT_BYTES_CHANGE, (double)growth_of(part->bytes[i - 1], part->bytes[i]));
    cell_number(table, "Objects", UNIT_COUNT_CHANGE,
                (double)growth_of(part->objects[0], part->objects[last]));
    cell_bytes(table, "Now", part->bytes[last]);
}

static void add_parts(struct block *table, const struct growth_parts *parts, size_t last)
{
    for (size_t i = 0; i < MIN(parts->count, PARTS_SHOWN); i++) {
        const struct growth_part *part = &parts->items[i];
        struct figure change = figure_change(part->objects[0], part->objects[last], figure_count);
        if (part->objects[last] <= part->objects[0])
            continue;
        if (part->file)
            row_note(table, "  %s %s at %s:%u", change.text, class_plain_name(part->class_name),
                     source_of(part->file, "").short_path, part->line);
        else
            row_note(table, "  %s %s", change.text, class_plain_name(part->class_name));
    }
}

static void add_holders(struct block *root, const struct growth_input *input,
                        const struct growth *growth, const struct report_options *options)
{
    size_t last = input->clock.count - 1, count = 0;
    VEC_EACH (holder, &growth->holders)
        count += holder->totals[last].bytes > holder->totals->bytes;
    if (!count)
        add_block(root, BLOCK_HEADING, "No holder grew.");
    struct block *table = add_block(root, BLOCK_TABLE, "Holders that grew");
    for (size_t i = 0, end = table_limit(table, rows_shown(options, count), count); i < end; i++) {
        const struct growth_holder *holder = &growth->holders.items[i];
        struct growth_part whole = growth_whole(holder);
        char *path =
            paths_describe(input->paths, holder->path, input->censuses[last]->totals.items);
        add_row(table, &whole, last);
        struct holder_notes notes = {.table = table};
        note_facts(&notes, facts_that_matter(holder->facts, whole.bytes[last]));
        note_sharers(&notes, input->paths, &holder->sharers);
        cell_path_with_notes(&notes, "Holder", path);
        add_parts(table, holder->sites.count ? &holder->sites : &holder->classes, last);
    }
}

static void add_classes(struct block *root, const struct growth_parts *classes, size_t last,
                        const struct report_options *options)
{
    size_t count = 0;
    VEC_EACH (part, classes)
        count += part->bytes[last] > part->bytes[0];
    struct block *table = add_block(root, BLOCK_TABLE, "Classes that grew");
    for (size_t i = 0, end = table_limit(table, rows_shown(options, count), count); i < end; i++) {
        add_row(table, &classes->items[i], last);
        cell_text(table, "Class", COLUMN_NAME, "%s",
                  class_plain_name(classes->items[i].class_name));
    }
}

void view_snapshot_diff(struct block *root, const struct growth_input *input,
                        const struct growth *growth, const struct report_options *options)
{
    size_t last = input->clock.count - 1;
    const struct census *before = input->censuses[0], *after = input->censuses[last];
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    add_block(summary, BLOCK_HEADLINE, "Reachable objects: %s to %s (%s). In use: %s to %s (%s).",
              figure_count(before->objects).text, figure_count(after->objects).text,
              figure_change(before->objects, after->objects, figure_count).text,
              figure_bytes(before->bytes).text, figure_bytes(after->bytes).text,
              figure_change(before->bytes, after->bytes, figure_bytes).text);
    for (size_t i = 0; i <= last; i++)
        add_gaps(summary, &input->censuses[i]->gaps, snapshot_name(i, last + 1));
    add_holders(root, input, growth, options);
    add_classes(root, &growth->classes, last, options);
}
