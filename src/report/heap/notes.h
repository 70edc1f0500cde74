/* What is said below a holder's row. */
#pragma once

#include "memattach/analysis/sharing.h"
#include "memattach/report/document.h"

/* Starts as `{table}`. Its texts belong to the table's document. */
struct holder_notes {
    struct block *table;
    const char *items[FACT_KINDS + MOST_SHARERS + 2];
    size_t count;
};

void note_facts(struct holder_notes *notes, struct holder_facts facts);
void note_sharers(struct holder_notes *notes, const struct paths *paths,
                  const struct sharers *sharers);
/* Adds the last cell of a row, which is a path, and the notes below it. Takes over `path`. */
void cell_path_with_notes(const struct holder_notes *notes, const char *title, char *path);
