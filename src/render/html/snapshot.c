#include "flame.h"
#include "prose.h"
#include "sheet.h"
#include "snapshot_groups.h"

#include "memattach/model/source.h"
#include "memattach/render/html.h"

#include <math.h>
#include <string.h>

static double share_of(const struct inventory *inventory, uint64_t bytes)
{
    return inventory->bytes ? (double)bytes / (double)inventory->bytes : 0;
}

static json_t *headline_of(const struct inventory *inventory)
{
    if (!inventory->holders.count)
        return html_text("Nothing holds much of this heap.");
    const struct inventory_holder *holder = inventory->holders.items;
    AUTO_FREE char *name = paths_holder(&inventory->paths, holder->path);
    AUTO_FREE char *fitted = name ? layout_fit(name, 2 * PAGE_WIDTH) : NULL;
    uint64_t bytes = holder->bytes + holder->shared_bytes;
    return fitted
               ? html_text("The largest holder is %s, with %s%s: %s of the heap.", fitted,
                           figure_bytes(bytes).text, holder->shared_bytes ? ", partly shared" : "",
                           figure_share(share_of(inventory, bytes)).text)
               : NULL;
}

static json_t *verdict_of(const struct inventory *inventory, const char *text)
{
    json_t *paragraphs = prose_opening(text);
    if (inventory->holders.count &&
        inventory->paths.steps.items[inventory->holders.items->path].kind == STEP_THREAD)
        paragraphs = json_appended(paragraphs,
                                   json_string("A Thread's bytes include its whole VM stack, 1 MiB "
                                               "by default, however little of that is in use."));
    paragraphs =
        json_appended(paragraphs, json_string("One snapshot shows what is large, not what grows. "
                                              "`memattach leaks` and `memattach diff` show that."));
    return html_verdict("plain", headline_of(inventory), paragraphs);
}

static struct error *add_step(struct flame *flame, const struct step *step, uint32_t *box)
{
    static const enum box_kind kinds[] = {[STEP_OBJECT] = BOX_OBJECT,
                                          [STEP_ROOT] = BOX_OTHER,
                                          [STEP_MODULE] = BOX_GEM,
                                          [STEP_THREAD] = BOX_RUBY};
    char *text;
    uint32_t title = 0;
    if (asprintf(&text, "%s%s%s%s", step->label, *step->label ? ": " : "", step->name,
                 step->repeats && step->kind == STEP_OBJECT ? " (and so on)" : "") < 0)
        return error_no_memory();
    struct error *error = flame_title(flame, kinds[step->kind], text, &title);
    free(text);
    return error ? error : flame_descend(flame, title, box);
}

static struct error *add_paths(struct document *document, const struct exhibit *exhibit)
{
    static const struct flame_measure measures[] = {{"Bytes", "bytes"}, {"Objects", "count"}, {0}};
    static const char *const legend[] = {[BOX_GEM] = "classes and modules",
                                         [BOX_RUBY] = "threads",
                                         [BOX_OBJECT] = "objects",
                                         [BOX_OTHER] = "roots"};
    const struct paths *paths = &exhibit->inventory->paths;
    AUTO(flame_deinit) struct flame flame = {.measures = measures, .legend = legend};
    AUTO_FREE uint32_t *box_of = calloc(paths->steps.count + 1, sizeof(*box_of));
    if (!box_of)
        return error_no_memory();
    for (size_t path = 1; path < paths->steps.count; path++) {
        box_of[path] = box_of[paths->steps.items[path].parent];
        TRY(add_step(&flame, &paths->steps.items[path], &box_of[path]));
    }
    for (uint32_t node = 0; flame.boxes.count && node < exhibit->heap->root; node++) {
        const struct heap_node *object = &exhibit->heap->nodes.items[node];
        if (exhibit->path_of[node] == HEAP_NONE || !object->address)
            continue;
        double *amounts = flame.boxes.items[box_of[exhibit->path_of[node]]].amounts;
        amounts[0] += (double)object->bytes;
        amounts[1]++;
    }
    TRY(flame_finish(&flame, document, 0));
    document_note(document,
                  "Each object counts once, on its shortest path from the roots. One that "
                  "others hold too would outlive that path.");
    return NULL;
}

static json_t *holders_table(const struct inventory *inventory, const struct groups *groups)
{
    static const struct sheet_column columns[] = {{"", "group"},
                                                  {"Retained", "bytes"},
                                                  {"Share", "share"},
                                                  {"Objects", "count"},
                                                  {"Shared", "bytes"},
                                                  {"Holder", "text"},
                                                  {0}};
    struct sheet sheet = {"Holders", columns, .order = 1};
    for (size_t i = 0; i < inventory->holders.count; i++) {
        const struct inventory_holder *holder = &inventory->holders.items[i];
        AUTO_FREE char *path =
            paths_describe(&inventory->paths, holder->path, inventory->census.totals.items);
        if (!path)
            error_keep_first(&sheet.error, error_no_memory());
        sheet_number(&sheet, i < groups->holders ? (double)i : NAN);
        sheet_count(&sheet, holder->bytes);
        sheet_number(&sheet, share_of(inventory, holder->bytes));
        sheet_count(&sheet, holder->objects);
        sheet_number(&sheet, holder->shared_bytes ? (double)holder->shared_bytes : NAN);
        sheet_text(&sheet, "%s", path ? path : "");
    }
    return sheet_finish(&sheet);
}

/* The first `grouped` rows have the groups from `first` on. */
static json_t *rows_table(const struct inventory *inventory, const struct inventory_rows *rows,
                          size_t first, size_t grouped)
{
    bool by_site = rows == &inventory->sites;
    const struct sheet_column columns[] = {{"", "group"},
                                           {"Bytes", "bytes"},
                                           {"Share", "share"},
                                           {"Objects", "count"},
                                           {"Class", "text"},
                                           {by_site ? "Site" : NULL, "text"},
                                           {0}};
    struct sheet sheet = {by_site ? "Sites" : "Classes", columns, .order = 1};
    for (size_t i = 0; i < rows->count; i++) {
        const struct inventory_row *row = &rows->items[i];
        sheet_number(&sheet, i < grouped ? (double)(first + i) : NAN);
        sheet_count(&sheet, row->bytes);
        sheet_number(&sheet, share_of(inventory, row->bytes));
        sheet_count(&sheet, row->objects);
        sheet_text(&sheet, "%s", row->class_name);
        if (by_site)
            sheet_text(&sheet, "%s:%u", source_of(row->file, "").short_path, row->line);
    }
    return sheet_finish(&sheet);
}

static void add_tables(struct document *document, const struct inventory *inventory,
                       const struct groups *groups)
{
    json_t *tables =
        json_pack("[oo]", holders_table(inventory, groups),
                  rows_table(inventory, &inventory->classes, groups->holders, groups->classes));
    if (inventory->sites.count)
        tables =
            json_appended(tables, rows_table(inventory, &inventory->sites,
                                             groups->holders + groups->classes, groups->sites));
    document_heading(document, "Tables");
    document_add(document, sheet_tabs(tables, 0));
    document_note(document, "Retained: what would be freed with it. Shared: its members that "
                            "something else holds as well. Sites are those that are known.");
}

static void add_browser(struct document *document, const struct exhibit *exhibit,
                        const struct groups *groups)
{
    uint64_t shown = 0, all = exhibit->inventory->objects;
    VEC_EACH (node, &exhibit->chosen)
        shown += exhibit->heap->nodes.items[*node].address != 0;
    document_heading(document, "Objects");
    document_add(document, json_joined(json_pack("{ssso}", "type", "browser", "groups",
                                                 groups_to_json(groups, exhibit)),
                                       exhibit_to_json(exhibit)));
    if (shown < all)
        document_note(document,
                      "This page has %s of the %s objects: those that retain most in each large "
                      "holder, class and site, and some of their neighbours. The rest are left "
                      "out, but count in every figure. `memattach why` finds any of them.",
                      figure_count(shown).text, figure_count(all).text);
}

struct error *html_write_snapshot(FILE *file, const struct heap *heap, struct inventory *inventory,
                                  const char *name)
{
    AUTO(document_deinit) struct document document = {0};
    AUTO(exhibit_deinit) struct exhibit exhibit = {.heap = heap, .inventory = inventory};
    AUTO(groups_deinit) struct groups groups = {0};
    AUTO(capture_deinit) struct capture text = {0};
    TRY(capture_begin(&text));
    TRY(capture_end(&text, heap_report_inventory(text.file, inventory,
                                                 &(struct report_options){.top = TEXT_ROWS})));
    TRY(exhibit_init(&exhibit));
    TRY(groups_init(&groups, &exhibit));

    document_add(&document, verdict_of(inventory, text.text));
    TRY(add_paths(&document, &exhibit));
    add_tables(&document, inventory, &groups);
    add_browser(&document, &exhibit, &groups);
    return document_write(&document, file, name, text.text);
}
