#include "flame.h"

#include <string.h>

#define MOST_BOXES 50000
#define UNUSED UINT32_MAX

void flame_deinit(struct flame *flame)
{
    vec_deinit(&flame->boxes);
    intern_deinit(&flame->titles);
    intern_deinit(&flame->keys);
}

/* The key of a title is a digit for its kind, and then its text. */
struct error *flame_title(struct flame *flame, enum box_kind kind, const char *text,
                          uint32_t *title)
{
    char *key;
    int length = text ? asprintf(&key, "%d%s", kind, text) : -1;
    if (length < 0)
        return error_no_memory();
    struct error *error = intern(&flame->titles, key, (size_t)length, title);
    free(key);
    return error;
}

struct error *flame_descend(struct flame *flame, uint32_t title, uint32_t *box)
{
    if (!flame->boxes.count)
        TRY(VEC_PUSH(&flame->boxes, (struct flame_box){0}));
    uint32_t key[] = {*box, title}, id = 0;
    TRY(intern(&flame->keys, key, sizeof(key), &id));
    *box = id + 1;
    return *box < flame->boxes.count
               ? NULL
               : VEC_PUSH(&flame->boxes, (struct flame_box){.parent = key[0], .title = title});
}

/* The box's greatest share of any measure, which is never above its parent's. */
static double width_of(const struct flame *flame, size_t box)
{
    const double *totals = flame->boxes.items[0].amounts, *own = flame->boxes.items[box].amounts;
    double width = 0;
    for (size_t i = 0; flame->measures[i].title; i++)
        width = MAX(width, totals[i] > 0 ? own[i] / totals[i] : 0);
    return width;
}

static int compare_widths(const void *left, const void *right)
{
    return COMPARE(*(const double *)right, *(const double *)left);
}

/* Boxes that are wider than `least` fit, and `ties` of those that are as wide. */
struct cut {
    double least;
    size_t ties, boxes_lost;
};

static struct error *choose_cut(const struct flame *flame, struct cut *cut)
{
    AUTO(vec_deinit) struct VEC(double) widths = {0};
    for (size_t box = 0; box < flame->boxes.count; box++)
        if (width_of(flame, box) > 0)
            TRY(VEC_PUSH(&widths, width_of(flame, box)));
    if (widths.count <= MOST_BOXES)
        return NULL;
    VEC_SORT(&widths, compare_widths);
    *cut = (struct cut){widths.items[MOST_BOXES], 0, widths.count - MOST_BOXES};
    while (cut->ties < MOST_BOXES && widths.items[MOST_BOXES - 1 - cut->ties] == cut->least)
        cut->ties++;
    return NULL;
}

struct packing {
    json_t *boxes, *titles;
    uint32_t *place_of_box, *place_of_title, count;
};

static void pack_box(struct packing *packing, const struct flame *flame, size_t index)
{
    const struct flame_box *box = &flame->boxes.items[index];
    uint32_t *title = &packing->place_of_title[box->title];
    if (*title == UNUSED) {
        const char *key = intern_key(&flame->titles, box->title);
        *title = (uint32_t)json_array_size(packing->titles);
        packing->titles =
            json_appended(packing->titles, json_pack("[oi]", html_name(key + 1), *key - '0'));
    }
    packing->place_of_box[index] = packing->count++;
    packing->boxes = json_appended(packing->boxes, json_count(packing->place_of_box[box->parent]));
    packing->boxes = json_appended(packing->boxes, json_count(*title));
    for (size_t i = 0; flame->measures[i].title; i++)
        packing->boxes = json_appended(packing->boxes, html_number(box->amounts[i]));
}

static json_t *pack(const struct flame *flame, struct cut cut)
{
    AUTO_FREE uint32_t *boxes = calloc(flame->boxes.count, sizeof(*boxes));
    AUTO_FREE uint32_t *titles = calloc(flame->titles.entries.count, sizeof(*titles));
    if (!boxes || !titles)
        return NULL;
    memset(titles, 0xff, flame->titles.entries.count * sizeof(*titles));
    struct packing packing = {json_array(), json_array(), boxes, titles, 0};
    for (size_t box = 0; box < flame->boxes.count; box++) {
        double width = width_of(flame, box);
        bool is_tie = width == cut.least && cut.ties;
        cut.ties -= is_tie;
        if (width > cut.least || is_tie)
            pack_box(&packing, flame, box);
    }
    return json_pack("{soso}", "titles", packing.titles, "boxes", packing.boxes);
}

static json_t *describe(const struct flame *flame, size_t first, bool partial)
{
    json_t *measures = json_array(), *legend = json_array();
    for (const struct flame_measure *measure = flame->measures; measure->title; measure++)
        measures = json_appended(
            measures, json_pack("{ssss}", "title", measure->title, "unit", measure->unit));
    for (size_t kind = 0; kind <= BOX_OTHER; kind++)
        legend = json_appended(legend, json_pack("s?", flame->legend[kind]));
    return json_pack("{sssosososbsb}", "type", "flame", "measures", measures, "legend", legend,
                     "first", json_count(first), "estimated", flame->estimated, "partial", partial);
}

struct error *flame_finish(struct flame *flame, struct document *document, size_t first)
{
    if (!flame->boxes.count)
        return NULL;
    struct flame_box *boxes = flame->boxes.items;
    TRY(flame_title(flame, BOX_OTHER, "all", &boxes[0].title));
    for (size_t box = flame->boxes.count; --box;)
        for (size_t i = 0; i < FLAME_MOST_MEASURES; i++)
            boxes[boxes[box].parent].amounts[i] += boxes[box].amounts[i];
    if (width_of(flame, 0) == 0)
        return NULL;
    struct cut cut = {0};
    TRY(choose_cut(flame, &cut));
    document_heading(document, flame->heading ? flame->heading : "Flame graph");
    document_add(document,
                 json_joined(describe(flame, first, cut.boxes_lost > 0), pack(flame, cut)));
    if (cut.boxes_lost)
        document_note(document,
                      "%s boxes, each of at most %.2g%% in every measure, are left out of this "
                      "page. They count in the boxes above them, but a search does not find them.",
                      figure_count(cut.boxes_lost).text, cut.least * 100);
    return NULL;
}
