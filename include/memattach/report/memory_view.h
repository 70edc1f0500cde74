/* How reports describe the parts of RSS. */
#pragma once

#include "memattach/model/memory_parts.h"
#include "memattach/report/document.h"

struct memory_sentence {
    char text[512]; /* empty if there is nothing to say */
};

/* "RSS was 80 MiB at the end, with about 20 MiB in Ruby's heap pages, ...". It leaves out
 * memattach's own memory. */
struct memory_sentence memory_division(const struct memory_parts *measured);
/* That fragmentation is likely, and what to try. */
struct memory_sentence memory_advice(const struct memory_parts *parts);

/* What a snapshot's live objects take of the parts. All zero without one. */
struct live_bytes {
    uint64_t in_slots, outside_slots;
    uint64_t of_code; /* of both */
};

/* The parts, the largest first. */
struct block *add_memory_table(struct block *parent, const struct memory_parts *parts,
                               struct live_bytes live);
/* Below a table that is the last block of `root`. HTML does not show a table's own footnotes. */
void add_table_footnote(struct block *root, struct block *table, const char *text);
/* The opening of a report: RSS, its parts, and advice. `subject` is as in "process 12". */
void add_memory_opening(struct block *root, const char *subject, const struct memory_parts *parts,
                        const struct inventory *inventory);
