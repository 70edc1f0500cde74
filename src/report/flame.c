#include "memattach/base/text.h"
#include "memattach/report/document.h"

#include <string.h>

#define MOST_BOXES 200000

void flame_deinit(struct flame *flame)
{
    vec_deinit(&flame->boxes);
    vec_deinit(&flame->parts);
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

static void add_amounts(double *sums, const double *amounts)
{
    for (size_t i = 0; i < FLAME_MOST_MEASURES; i++)
        sums[i] += amounts[i];
}

/* A box's width is its greatest share of any measure, which is never above its parent's. */
static struct error *measure_widths(const struct flame *flame, double *widths)
{
    AUTO_FREE double(*sums)[FLAME_MOST_MEASURES] = NULL;
    TRY(ALLOCATE(sums, flame->boxes.count));
    VEC_EACH (part, &flame->parts)
        add_amounts(sums[part->box], part->amounts);
    for (size_t box = flame->boxes.count; box--;) {
        add_amounts(sums[box], flame->boxes.items[box].amounts);
        if (box)
            add_amounts(sums[flame->boxes.items[box].parent], sums[box]);
    }
    for (size_t box = 0; box < flame->boxes.count; box++)
        for (size_t i = 0; i < FLAME_MOST_MEASURES; i++)
            widths[box] = MAX(widths[box], sums[0][i] > 0 ? sums[box][i] / sums[0][i] : 0);
    return NULL;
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

static struct error *choose_cut(const double *width_of, size_t boxes, struct cut *cut)
{
    AUTO(vec_deinit) struct VEC(double) widths = {0};
    for (size_t box = 0; box < boxes; box++)
        if (width_of[box] > 0)
            TRY(VEC_PUSH(&widths, width_of[box]));
    if (widths.count <= MOST_BOXES)
        return NULL;
    VEC_SORT(&widths, compare_widths);
    *cut = (struct cut){widths.items[MOST_BOXES], 0, widths.count - MOST_BOXES};
    while (cut->ties < MOST_BOXES && widths.items[MOST_BOXES - 1 - cut->ties] == cut->least)
        cut->ties++;
    return NULL;
}

/* Where a box went: to a box of its own, or into the nearest above it that was kept. */
struct destination {
    uint32_t box;
    bool is_own;
};

static void move_parts(struct flame *flame, const struct destination *went, struct flame *kept)
{
    uint32_t places = 0;
    SWAP(kept->parts, flame->parts);
    VEC_EACH (part, &kept->parts) {
        struct destination to = went[part->box];
        part->box = to.box;
        part->place = to.is_own ? places++ : FLAME_LEFT_OUT;
        if (!to.is_own)
            add_amounts(kept->boxes.items[to.box].amounts, part->amounts);
    }
}

/* A parent comes before its children, and so is moved first. */
static struct error *keep_widest(struct flame *flame, const double *widths, struct cut cut,
                                 struct flame *kept)
{
    AUTO_FREE struct destination *went = NULL;
    TRY(ALLOCATE(went, flame->boxes.count));
    for (size_t i = 0; i < flame->boxes.count; i++) {
        struct flame_box box = flame->boxes.items[i];
        bool is_tie = widths[i] == cut.least && cut.ties;
        cut.ties -= is_tie;
        box.parent = went[box.parent].box;
        if (i && widths[i] <= cut.least && !is_tie) {
            went[i].box = box.parent;
            add_amounts(kept->boxes.items[box.parent].amounts, box.amounts);
            continue;
        }
        went[i] = (struct destination){(uint32_t)kept->boxes.count, true};
        TRY(intern(&kept->titles, intern_key(&flame->titles, box.title),
                   intern_key_size(&flame->titles, box.title), &box.title));
        TRY(VEC_PUSH(&kept->boxes, box));
    }
    move_parts(flame, went, kept);
    return NULL;
}

struct error *add_flame(struct block *parent, const char *heading, struct flame *flame)
{
    if (!flame->boxes.count)
        return NULL;
    TRY(flame_title(flame, BOX_OTHER, "all", &flame->boxes.items->title));
    AUTO_FREE double *widths = NULL;
    TRY(ALLOCATE(widths, flame->boxes.count));
    TRY(measure_widths(flame, widths));
    if (widths[0] == 0)
        return NULL;
    struct cut cut = {0};
    TRY(choose_cut(widths, flame->boxes.count, &cut));
    add_block(parent, BLOCK_HEADING, "%s", heading);
    struct flame *kept = &add_container(parent, BLOCK_FLAME)->flame;
    kept->measures = flame->measures;
    memcpy(kept->legend, flame->legend, sizeof(kept->legend));
    kept->first_measure = flame->first_measure;
    kept->name = flame->name ? flame->name : "flame";
    kept->estimated = flame->estimated;
    kept->bytes_estimated = flame->bytes_estimated;
    kept->is_partial = cut.boxes_lost;
    if (cut.boxes_lost)
        add_block(parent, BLOCK_FOOTNOTE,
                  "%s boxes, each of at most %.2g%% in every measure, are left out of this page. "
                  "They count in the boxes above them, but a search does not find them.",
                  figure_count(cut.boxes_lost).text, cut.least * 100);
    return parent->document->error ? NULL : keep_widest(flame, widths, cut, kept);
}
