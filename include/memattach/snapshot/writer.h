/* Turns the heap agent's records into the JSON lines of ObjectSpace.dump_all, with the additions
 * that docs/reference/snapshot-format.md lists. The records are untrusted. */
#pragma once

#include "memattach/model/memory_parts.h"
#include "memattach/protocol/heap.h"
#include "memattach/tally/origins.h"

#include <stdio.h>

#define DUMP_FORMAT_VERSION 1

struct dump_heading {
    int pid;
    const char *ruby_version;
    double wall_time;
    uint64_t rss_bytes, gcs, major_gcs;
    bool strings;
    uint64_t dropped, sample_rate;     /* as in struct heap_gaps */
    const struct memory_parts *memory; /* may be null */
};

struct dump_label {
    uint64_t address;
    size_t text; /* its offset in `label_texts`, which also gives their order */
    uint16_t kind, size;
};

/* Starts zeroed, but for the first three. */
struct dump_writer {
    FILE *file;
    const struct ruby_layout *layout;
    struct origins *origins; /* may be null */

    uint64_t objects, roots, bytes;

    bool strings;
    unsigned stage;     /* the kind of the last record in the open line, or 0 */
    unsigned texts_put; /* in that line, as bits */
    struct heap_object object;
    struct VEC(struct dump_label) labels;
    struct VEC(char) label_texts;
};

MUST_CHECK struct error *dump_begin(struct dump_writer *writer, const struct dump_heading *heading);
MUST_CHECK struct error *dump_batch(struct dump_writer *writer, const struct heap_batch *batch);
/* Takes the last batch, after dump_batch() has written it. */
MUST_CHECK struct error *dump_end(struct dump_writer *writer, const struct heap_batch *batch);
void dump_deinit(struct dump_writer *writer);
