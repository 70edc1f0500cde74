/* Builds the graph from the records of a snapshot. */
#pragma once

#include "memattach/model/heap.h"
#include "record.h"

/* Until builder_finish(), an edge is one word: an address above a label. */
#define LABEL_BITS 18
#define ADDRESS_ALIGNMENT 4
#define ADDRESS_LIMIT (UINT64_C(1) << 48)

/* A kind, before the names of classes are known. It has no padding. */
struct kind_key {
    uint64_t class_address, superclass;
    uint32_t detail, own_name, real_class_name; /* ids in `texts` */
    uint16_t type;
    bool shared, singleton;
};

/* For error messages: from this node on, each node is on the next line of the file. */
struct line_run {
    uint32_t node;
    uint64_t line;
};

/* Starts as `{.heap = heap, .strings = strings}`. */
struct builder {
    struct heap *heap;
    bool strings;
    struct intern_table kind_keys;
    struct VEC(struct line_run) lines;
    uint32_t *slots; /* by a hash of the address: a node plus 1 */
    size_t slot_count;
};

MUST_CHECK struct error *builder_start(struct builder *builder);
void builder_deinit(struct builder *builder);
MUST_CHECK struct error *builder_add(struct builder *builder, const struct record *record,
                                     struct record_lists *lists, uint64_t line);
/* link.c: turns addresses into nodes, and adds the root. */
MUST_CHECK struct error *builder_finish(struct builder *builder);
uint32_t builder_find(const struct builder *builder, uint64_t address);
/* kinds.c */
MUST_CHECK struct error *builder_name_kinds(struct builder *builder);
