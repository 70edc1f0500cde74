/* The table of the parts of RSS, and the opening of the reports that answer "why so big?". */
#include "remedies.h"

#include <string.h>

#define NOTABLE_BYTES (8 << 20)

struct part {
    const char *name;
    uint64_t bytes, of_live_objects;
    bool is_shown;
};

static const char *name_of_rest(const struct memory_parts *parts)
{
    if (parts->malloc_known)
        return "The rest";
    return parts->heap_known ? "All of malloc's memory, and the rest"
                             : "Ruby's heap pages, all of malloc's memory, and the rest";
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

struct block *add_memory_table(struct block *parent, const struct memory_parts *parts,
                               struct live_bytes live)
{
    struct part rows[] = {
        {"Ruby's heap pages", parts->heap_page_bytes, live.in_slots, parts->heap_known},
        {parts->heap_known ? "In use from malloc"
                           : "In use from malloc, with any heap pages that came from it",
         parts->malloc_used_bytes, live.outside_slots, parts->malloc_known},
        {"Free but held by malloc", parts->malloc_free_bytes, 0, parts->malloc_known},
        {"JIT code", parts->jit_bytes, 0, parts->jit_bytes},
        {"Thread and Fiber stacks", parts->stack_bytes, 0, parts->stack_bytes},
        {"Mapped files: Ruby, libraries and data", parts->file_bytes, 0, true},
        {"memattach's own, while it is attached", parts->memattach_bytes, 0,
         parts->memattach_bytes},
        {name_of_rest(parts), memory_parts_rest(parts), 0, true},
    };
    qsort(rows, COUNT_OF(rows), sizeof(*rows), compare_parts);
    struct block *table =
        add_block(parent, BLOCK_TABLE, "Parts of RSS%s",
                  parts->processes > 1 ? ", with shared pages counted in each process" : "");
    for (const struct part *row = rows; row < rows + COUNT_OF(rows); row++) {
        if (!row->is_shown)
            continue;
        table_row(table, false);
        cell_bytes(table, "Bytes", row->bytes);
        cell_number(table, "Share", UNIT_SHARE,
                    (double)row->bytes / (double)MAX(parts->rss_bytes, MAX(row->bytes, 1)));
        if (!row->of_live_objects)
            cell_text(table, "Part", COLUMN_NAME, "%s", row->name);
        else
            cell_text(table, "Part", COLUMN_NAME, "%s (live objects %s %s)", row->name,
                      row->of_live_objects > row->bytes ? "have reserved" : "take",
                      figure_bytes(row->of_live_objects).text);
    }
    return table;
}

static struct live_bytes live_bytes_of(const struct inventory *inventory)
{
    if (!inventory || !inventory->heap->slot_bytes)
        return (struct live_bytes){0};
    const struct heap *heap = inventory->heap;
    uint64_t bytes = inventory->bytes, code = 0;
    /* A VM stack counts in the size of its Thread or Fiber, but is in a part of its own. */
    for (uint32_t node = 0; node < heap->root; node++)
        bytes = EXCESS(bytes, heap_stack_bytes(heap, node));
    VEC_EACH (gem, &inventory->code)
        code += gem->bytes;
    return (struct live_bytes){heap->slot_bytes, EXCESS(bytes, heap->slot_bytes), code};
}

void add_table_footnote(struct block *root, struct block *table, const char *text)
{
    add_block(table, BLOCK_FOOTNOTE, "%s", text);
    add_block(only_in(root, IN_HTML), BLOCK_FOOTNOTE, "%s", text);
}

void add_memory_opening(struct block *root, const char *subject, const struct memory_parts *parts,
                        const struct inventory *inventory)
{
    struct live_bytes live = live_bytes_of(inventory);
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    add_block(summary, BLOCK_HEADLINE, "The RSS of %s is %s", subject,
              figure_bytes(parts->rss_bytes).text);
    if (parts->pss_bytes && parts->pss_bytes + parts->file_bytes < parts->rss_bytes)
        add_block(
            summary, BLOCK_PARAGRAPH,
            "It shares much of that with related processes: its PSS is %s, and %s is its alone.",
            figure_bytes(parts->pss_bytes).text, figure_bytes(parts->private_bytes).text);
    if (parts->swap_bytes)
        add_block(summary, BLOCK_PARAGRAPH, "Another %s is in swap, and in none of the parts.",
                  figure_bytes(parts->swap_bytes).text);
    add_remedies(summary, parts, live);
    struct block *table = add_memory_table(add_container(root, BLOCK_TABS), parts, live);
    if (parts->transient_heap_bytes >= NOTABLE_BYTES)
        add_table_footnote(root, table,
                           block_text(root,
                                      "In use from malloc includes %s of Ruby's transient heap, "
                                      "which stops growing at 32 MiB.",
                                      figure_bytes(parts->transient_heap_bytes).text));
}
