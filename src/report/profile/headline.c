/* The sentence that opens a profile's page. */
#include "parts.h"

#include <string.h>

#define NAMED_CLASSES 2

/* The rows of one line, which has a row for each class. */
struct line {
    const struct row *classes[NAMED_CLASSES]; /* the heaviest */
    size_t class_count;
    uint64_t weight;
};

static struct error *find_heaviest_line(const struct rows *rows, struct line *heaviest)
{
    AUTO(intern_deinit) struct intern_table names = {0};
    AUTO(vec_deinit) struct VEC(struct line) lines = {0};
    VEC_EACH (row, &rows->list) {
        uint64_t weight = counts_weight(&row->counts, rows->order);
        if (!weight)
            continue;
        uint32_t id = 0;
        TRY(intern(&names, row->name, strlen(row->name), &id));
        if (id >= lines.count)
            TRY(VEC_PUSH(&lines, (struct line){0}));
        struct line *line = &lines.items[id];
        if (line->class_count < NAMED_CLASSES)
            line->classes[line->class_count] = row;
        line->class_count++;
        line->weight += weight;
        if (line->weight > heaviest->weight)
            *heaviest = *line;
    }
    return NULL;
}

static const char *name_classes(struct block *block, const struct line *line)
{
    const char *first = line->classes[0]->site->class_name;
    if (line->class_count == 1)
        return block_text(block, "%.200s", first);
    const char *second = line->classes[1]->site->class_name;
    if (line->class_count == NAMED_CLASSES)
        return block_text(block, "%.200s and %.200s", first, second);
    return block_text(block, "%.200s, %.200s and %zu more", first, second,
                      line->class_count - NAMED_CLASSES);
}

void add_profile_headline(struct block *summary, const struct selection *selection)
{
    if (!summary->media)
        return;
    enum rows_order order =
        counts_survivors(&selection->totals) ? ROWS_MOST_SURVIVORS : ROWS_MOST_ALLOCATED;
    AUTO(rows_deinit) struct rows rows = {0};
    struct line line = {0};
    block_fail(summary, rows_init(&rows, selection, ROWS_BY_SITE, order));
    if (!summary->document->error)
        block_fail(summary, find_heaviest_line(&rows, &line));
    if (!line.weight) {
        add_block(summary, BLOCK_HEADLINE, "There are no objects to show.");
        return;
    }
    uint64_t all = counts_weight(&selection->totals, order);
    add_block(summary, BLOCK_HEADLINE, "%s%s object%s %s; %s%s of them came from %.200s (%s).",
              selection->estimated ? "About " : "", figure_count(all).text, plural(all),
              order == ROWS_MOST_SURVIVORS ? "survived two GCs"
                                           : "allocated, none yet older than two GCs",
              selection->estimated ? "~" : "", figure_share((double)line.weight / (double)all).text,
              line.classes[0]->name, name_classes(summary, &line));
}
