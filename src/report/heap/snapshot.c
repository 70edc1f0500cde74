/* The report on what one snapshot holds. */
#include "memattach/base/text.h"
#include "memattach/model/class_names.h"
#include "memattach/model/source.h"
#include "memattach/report/views.h"
#include "memattach/report/width.h"
#include "notes.h"

#include <string.h>

#define TEXT_ROWS_IN_PAGE 20
#define LEAST_WASTE_SHOWN 1024
#define LAST_STEPS_SHOWN 3
#define ARROW " -> "
#define NOTABLE_PART 4
#define NESTING_MEANS "A holder includes any other whose name starts with its own."
#define SHARED_MEANS                                                                               \
    "Shared: the part that something else holds as well. It counts for one holder only."

const char *snapshot_name(size_t index, size_t count)
{
    static const char *const names[] = {"the 1st snapshot", "the 2nd snapshot", "the 3rd snapshot"};
    return count == 1 ? "the snapshot" : names[MIN(index, COUNT_OF(names) - 1)];
}

void add_gaps(struct block *summary, const struct heap_gaps *gaps, const char *name)
{
    struct gap_warnings found = gaps_describe(gaps, name);
    VEC_EACH (warning, &found)
        add_block(summary, BLOCK_WARNING, "Warning: %s.", warning->message);
}

static double share_of(const struct inventory *inventory, uint64_t bytes)
{
    return inventory->bytes ? (double)bytes / (double)inventory->bytes : 0;
}

static void add_headline(struct block *page, const struct inventory *inventory)
{
    if (!inventory->holders.count) {
        add_block(page, BLOCK_HEADLINE, "Nothing holds much of this heap.");
        return;
    }
    const struct inventory_holder *holder = inventory->holders.items;
    const char *name = block_take_text(page, paths_describe(&inventory->paths, holder->path, NULL));
    uint64_t bytes = holder->bytes + holder->shared_bytes;
    add_block(page, BLOCK_HEADLINE, "The largest holder is %s, with %s%s: %s of the heap.",
              block_take_text(page, text_fit(name, 2 * PAGE_WIDTH)), figure_bytes(bytes).text,
              holder->shared_bytes ? ", partly shared" : "",
              figure_share(share_of(inventory, bytes)).text);
}

static void add_summary(struct block *root, const struct inventory *inventory)
{
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    add_headline(only_in(summary, IN_HTML), inventory);
    add_block(summary, BLOCK_HEADLINE, "%s reachable objects, %s",
              figure_count(inventory->objects).text, figure_bytes(inventory->bytes).text);
    if (inventory->garbage_objects)
        add_block(summary, BLOCK_PARAGRAPH, "Left out as garbage: %s object%s, %s.",
                  figure_count(inventory->garbage_objects).text, plural(inventory->garbage_objects),
                  figure_bytes(inventory->garbage_bytes).text);
    add_gaps(summary, &inventory->census.gaps, snapshot_name(0, 1));
    struct block *page = only_in(summary, IN_HTML);
    if (inventory->holders.count &&
        inventory->paths.steps.items[inventory->holders.items->path].kind == STEP_THREAD)
        add_block(page, BLOCK_PARAGRAPH,
                  "A Thread's bytes include its whole VM stack, 1 MiB by default, however little "
                  "of that is in use.");
    add_block(page, BLOCK_PARAGRAPH,
              "One snapshot shows what is large, not what grows. `memattach leaks` and `memattach "
              "diff` show that.");
}

static struct error *add_step(struct flame *flame, const struct step *step, uint32_t *box)
{
    static const enum box_kind kinds[] = {[STEP_OBJECT] = BOX_OBJECT,
                                          [STEP_ROOT] = BOX_OTHER,
                                          [STEP_MODULE] = BOX_GEM,
                                          [STEP_THREAD] = BOX_RUBY};
    AUTO_FREE char *text =
        text_format("%s%s%s%s", step->label, *step->label ? ": " : "", class_plain_name(step->name),
                    step->repeats && step->kind == STEP_OBJECT ? " (and so on)" : "");
    return flame_enter(flame, kinds[step->kind], text, box);
}

static struct error *add_paths(struct block *page, const struct inventory *inventory)
{
    static const struct flame_measure measures[] = {
        {"Bytes", true, NULL}, {"Objects", false, NULL}, {0}};
    const struct paths *paths = &inventory->paths;
    AUTO(flame_deinit)
    struct flame flame = {.measures = measures,
                          .legend = {[BOX_GEM] = "classes and modules",
                                     [BOX_RUBY] = "threads",
                                     [BOX_OBJECT] = "objects",
                                     [BOX_OTHER] = "roots"}};
    AUTO_FREE uint32_t *box_of = NULL;
    TRY(ALLOCATE(box_of, paths->steps.count));
    for (size_t path = 1; path < paths->steps.count; path++) {
        box_of[path] = box_of[paths->steps.items[path].parent];
        TRY(add_step(&flame, &paths->steps.items[path], &box_of[path]));
    }
    for (uint32_t node = 0; flame.boxes.count && node < inventory->heap->root; node++) {
        const struct heap_node *object = &inventory->heap->nodes.items[node];
        if (inventory->path_of[node] == HEAP_NONE || !object->address)
            continue;
        double *amounts = flame.boxes.items[box_of[inventory->path_of[node]]].amounts;
        amounts[0] += (double)object->bytes;
        amounts[1]++;
    }
    TRY(add_flame(page, "Flame graph", &flame));
    add_block(page, BLOCK_FOOTNOTE,
              "Each object counts once, on one path from the roots. One that "
              "others hold too would outlive that path.");
    return NULL;
}

static void add_holders(struct block *tabs, const struct inventory *inventory, size_t shown,
                        size_t groups)
{
    struct block *table =
        add_block(tabs, BLOCK_TABLE, "Holders, by the bytes that they keep alive");
    bool shows_shared = false;
    table->detail = "Holders";
    for (size_t i = 0; i < shown; i++)
        shows_shared |= inventory->holders.items[i].shared_bytes > 0;
    for (size_t i = 0, end = table_limit(table, shown, inventory->holders.count); i < end; i++) {
        const struct inventory_holder *holder = &inventory->holders.items[i];
        char *path =
            paths_describe(&inventory->paths, holder->path, inventory->census.totals.items);
        table_row(table, false);
        cell_group(table, i < groups ? i : SIZE_MAX);
        uint64_t bytes = holder->bytes + holder->shared_bytes;
        cell_bytes(table, "Bytes", bytes);
        cell_number(table, "Share", UNIT_SHARE, share_of(inventory, bytes));
        cell_count(table, "Objects", holder->objects + holder->shared_objects);
        if (holder->shared_bytes)
            cell_bytes(table, "Shared", holder->shared_bytes);
        else
            cell_text(table, "Shared", COLUMN_FIGURE, "%s", "");
        column_only_in(table, shows_shared ? IN_BOTH : IN_HTML);
        struct holder_notes notes = {.table = table};
        note_facts(&notes, holder->facts);
        note_sharers(&notes, &inventory->paths, &holder->sharers);
        if (holder->duplicate_bytes > bytes / NOTABLE_PART)
            notes.items[notes.count++] = block_text(table, "%s of it is duplicate Strings",
                                                    figure_bytes(holder->duplicate_bytes).text);
        if (holder->stack_bytes > bytes / NOTABLE_PART)
            notes.items[notes.count++] =
                block_text(table, "%s of it is VM stacks, mostly not in RSS",
                           figure_bytes(holder->stack_bytes).text);
        cell_path_with_notes(&notes, "Holder", path);
    }
    add_block(table, BLOCK_FOOTNOTE, NESTING_MEANS);
    if (shows_shared)
        add_block(table, BLOCK_FOOTNOTE, SHARED_MEANS);
}

/* The first `groups` rows have the browser's groups from `first_group` on. */
static void add_rows(struct block *tabs, const struct inventory *inventory,
                     const struct inventory_rows *rows, const struct report_options *options,
                     size_t first_group, size_t groups)
{
    bool by_site = rows == &inventory->sites;
    struct block *table = add_block(
        tabs, BLOCK_TABLE, by_site ? "Sites, where they are known, by bytes" : "Classes, by bytes");
    table->detail = by_site ? "Sites" : "Classes";
    size_t end = table_limit(table, rows_shown(options, rows->count), rows->count);
    for (size_t i = 0; i < end; i++) {
        const struct inventory_row *row = &rows->items[i];
        table_row(table, false);
        cell_group(table, i < groups ? first_group + i : SIZE_MAX);
        cell_bytes(table, "Bytes", row->bytes);
        cell_number(table, "Share", UNIT_SHARE, share_of(inventory, row->bytes));
        cell_count(table, "Objects", row->objects);
        cell_text(table, "Class", COLUMN_NAME, "%s", class_plain_name(row->class_name));
        if (by_site)
            cell_text(table, "Site", COLUMN_NAME, "%s:%u", source_of(row->file, "").short_path,
                      row->line);
    }
}

static void add_code(struct block *tabs, const struct inventory *inventory, size_t shown)
{
    struct block *table = add_block(tabs, BLOCK_TABLE, "Compiled code, by gem");
    table->detail = "Code";
    for (size_t i = 0, end = table_limit(table, shown, inventory->code.count); i < end; i++) {
        const struct inventory_code *code = &inventory->code.items[i];
        table_row(table, false);
        cell_bytes(table, "Bytes", code->bytes);
        cell_number(table, "Share", UNIT_SHARE, share_of(inventory, code->bytes));
        cell_count(table, "Methods and blocks", code->objects);
        cell_text(table, "Gem", COLUMN_NAME, "%s", code->gem);
    }
}

/* The first step of a long path names the holder, and the last few name the String. */
static char *without_middle(char *path)
{
    const char *first = path ? strstr(path, ARROW) : NULL, *tail = first;
    size_t steps = 0;
    for (const char *at = first; at; at = strstr(at + 1, ARROW))
        if (++steps > LAST_STEPS_SHOWN)
            tail = strstr(tail + 1, ARROW);
    if (steps <= LAST_STEPS_SHOWN + 1)
        return path;
    char *shorter = text_format("%.*s" ARROW "...%s", (int)(first - path), path, tail);
    free(path);
    return shorter;
}

static void add_duplicate(struct block *table, const struct inventory *inventory,
                          const struct duplicate_group *group)
{
    const char *value = heap_value_of(inventory->heap, group->example);
    uint32_t elsewhere = group->copies - group->paths.items->copies;
    struct holder_notes notes = {.table = table};
    table_row(table, false);
    cell_bytes(table, "Wasted", group->wasted_bytes);
    cell_count(table, "Copies", group->copies);
    cell_bytes(table, "Length", inventory->heap->nodes.items[group->example].length);
    if (value)
        notes.items[notes.count++] = block_text(table, "\"%s\"", value);
    if (elsewhere)
        notes.items[notes.count++] =
            block_text(table, "and %s on %s other path%s", figure_count(elsewhere).text,
                       figure_count(group->path_count - 1).text, plural(group->path_count - 1));
    cell_path_with_notes(
        &notes, "Held by",
        without_middle(paths_describe(&inventory->paths, group->paths.items->path, NULL)));
}

static void add_duplicates(struct block *tabs, const struct inventory *inventory,
                           const struct report_options *options)
{
    const struct duplicates *duplicates = &inventory->duplicates;
    struct block *table = add_block(tabs, BLOCK_TABLE, "Duplicate Strings, which waste %s in all",
                                    figure_bytes(duplicates->wasted_bytes).text);
    table->detail = "Duplicate Strings";
    size_t count = 0;
    VEC_EACH (group, &duplicates->groups)
        count += group->wasted_bytes >= LEAST_WASTE_SHOWN;
    for (size_t i = 0, end = table_limit(table, rows_shown(options, count), count); i < end; i++)
        add_duplicate(table, inventory, &duplicates->groups.items[i]);
}

static void add_tables(struct block *root, const struct inventory *inventory,
                       const struct browser *browser, const struct report_options *options)
{
    add_block(only_in(root, IN_HTML), BLOCK_HEADING, "Tables");
    struct block *tabs = add_container(root, BLOCK_TABS);
    size_t holders = browser->holder_groups, classes = browser->class_groups;
    add_holders(tabs, inventory, rows_shown(options, inventory->holders.count), holders);
    add_rows(tabs, inventory, &inventory->classes, options, holders, classes);
    add_rows(tabs, inventory, &inventory->sites, options, holders + classes, browser->site_groups);
    add_code(tabs, inventory, rows_shown(options, inventory->code.count));
    add_duplicates(tabs, inventory, options);
    add_block(only_in(root, IN_HTML), BLOCK_FOOTNOTE,
              NESTING_MEANS
              " " SHARED_MEANS
              " The rest would be freed with the holder. Sites are those that are known.");
}

/* Takes over the browser. */
static void add_browser(struct block *page, struct browser *browser)
{
    uint64_t shown = 0, all = browser->inventory->objects;
    VEC_EACH (node, &browser->chosen)
        shown += browser->heap->nodes.items[*node].address != 0;
    add_block(page, BLOCK_HEADING, "Objects");
    struct block *block = add_container(page, BLOCK_BROWSER);
    SWAP(block->browser, *browser);
    if (shown < all)
        add_block(page, BLOCK_FOOTNOTE,
                  "This page has %s of the %s objects: those that retain most in each large "
                  "holder, class and site, and some of their neighbours. The rest are left out, "
                  "but count in every figure. `memattach why` finds any of them.",
                  figure_count(shown).text, figure_count(all).text);
}

void add_snapshot(struct block *root, const struct inventory *inventory,
                  const struct report_options *options)
{
    AUTO(browser_deinit) struct browser browser = {0};
    add_summary(root, inventory);
    if (!(root->media & IN_HTML)) {
        add_tables(root, inventory, &browser, options);
        return;
    }
    block_fail(root, browser_init(&browser, inventory));
    if (root->document->error)
        return;
    block_fail(root, add_paths(only_in(root, IN_HTML), inventory));
    add_tables(root, inventory, &browser, &(struct report_options){.top = TEXT_ROWS_IN_PAGE});
    add_browser(only_in(root, IN_HTML), &browser);
}

void view_snapshot(struct block *root, const struct inventory *inventory, const char *name,
                   const struct report_options *options)
{
    root->text = block_text(root, "%s", name);
    if (inventory->heap->memory.rss_bytes)
        add_memory_opening(root, "the process", &inventory->heap->memory, inventory);
    add_snapshot(root, inventory, options);
}
