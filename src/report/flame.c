#include "memattach/base/text.h"
#include "memattach/report/document.h"

#include <string.h>

#define MOST_BOXES 50000

void flame_deinit(struct flame *flame)
{
    vec_deinit(&flame->boxes);
    intern_deinit(&flame->titles);
    intern_deinit(&flame->children);
}

struct error *flame_title(struct flame *flame, enum box_kind kind, const char *text,
                          uint32_t *title)
{
    AUTO_FREE char *key = text ? text_format("%d%s", kind, text) : NULL;
    return key ? intern(&flame->titles, key, strlen(key), title) : error_no_memory();
}

struct error *flame_descend(struct flame *flame, uint32_t title, uint32_t *box)
{
    if (!flame->boxes.count)
        TRY(VEC_PUSH(&flame->boxes, (struct flame_box){0}));
    uint32_t key[] = {*box, title}, id = 0;
    TRY(intern(&flame->children, key, sizeof(key), &id));
    *box = id + 1;
    return *box < flame->boxes.count
               ? NULL
               : VEC_PUSH(&flame->boxes, (struct flame_box){.parent = key[0], .title = title});
}

struct error *flame_enter(struct flame *flame, enum box_kind kind, const char *text, uint32_t *box)
{
    uint32_t title = 0;
    TRY(flame_title(flame, kind, text, &title));
    return flame_descend(flame, title, box);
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

/* A parent comes before its children, and so is moved first. */
static struct error *keep_widest(const struct flame *flame, struct cut cut, struct flame *kept)
{
    AUTO_FREE uint32_t *new_index = NULL;
    TRY(ALLOCATE(new_index, flame->boxes.count));
    for (size_t i = 0; i < flame->boxes.count; i++) {
        struct flame_box box = flame->boxes.items[i];
        double width = width_of(flame, i);
        bool is_tie = width == cut.least && cut.ties;
        cut.ties -= is_tie;
        if (width <= cut.least && !is_tie)
            continue;
        new_index[i] = (uint32_t)kept->boxes.count;
        box.parent = new_index[box.parent];
        TRY(intern(&kept->titles, intern_key(&flame->titles, box.title),
                   intern_key_size(&flame->titles, box.title), &box.title));
        TRY(VEC_PUSH(&kept->boxes, box));
    }
    return NULL;
}

struct error *add_flame(struct block *parent, const char *heading, struct flame *flame)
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
    add_block(parent, BLOCK_HEADING, "%s", heading);
    struct flame *kept = &add_container(parent, BLOCK_FLAME)->flame;
    kept->measures = flame->measures;
    memcpy(kept->legend, flame->legend, sizeof(kept->legend));
    kept->first_measure = flame->first_measure;
    kept->estimated = flame->estimated;
    kept->is_partial = cut.boxes_lost;
    if (cut.boxes_lost)
        add_block(parent, BLOCK_FOOTNOTE,
                  "%s boxes, each of at most %.2g%% in every measure, are left out of this page. "
                  "They count in the boxes above them, but a search does not find them.",
                  figure_count(cut.boxes_lost).text, cut.least * 100);
    return keep_widest(flame, cut, kept);
}
