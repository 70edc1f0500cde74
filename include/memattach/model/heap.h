/* A snapshot in memory: 32 bytes for an object and 8 for a reference. It includes garbage. */
#pragma once

#include "memattach/base/intern.h"
#include "memattach/model/heap_gaps.h"
#include "memattach/model/memory_parts.h"

#define HEAP_NONE UINT32_MAX

enum heap_type {
    HEAP_OTHER,
    HEAP_ROOT, /* a group of roots, such as "vm"; not an object */
    HEAP_CLASS,
    HEAP_MODULE,
    HEAP_ICLASS,
    HEAP_STRING,
    HEAP_ARRAY,
    HEAP_HASH,
    HEAP_IMEMO,
    HEAP_DATA,
};

/* The class and type that many objects share. */
struct heap_kind {
    const char *name;     /* the real class, or as in "(imemo: env)" */
    const char *own_name; /* of a class, a module or a group of roots; else "" */
    const char *detail;   /* the type of an imemo, the struct of a DATA, or else the type */
    enum heap_type type;
    bool hidden; /* Ruby code cannot see it */
    bool shared; /* a String or an Array whose contents are in another object */
};

struct heap_node {
    uint64_t address, bytes;
    uint32_t length; /* of a String, an Array or a Hash; it stops at UINT32_MAX */
    uint32_t first_edge, kind;
    uint32_t site; /* or HEAP_NONE */
};

enum {
    HEAP_NO_LABEL,
    HEAP_CLASS_LABEL
};

struct heap_edge {
    uint32_t to;
    uint32_t label; /* id in `labels`: "@name", "$name", "NAME", "[:key]", "self" and so on */
};

struct heap_site {
    uint32_t file, line; /* the file is an id in `texts` */
};

struct heap_value {
    uint32_t node;
    const char *text; /* the start of a String's contents */
};

/* Where compiled code was written, or where a Thread or Fiber started. */
struct heap_source {
    uint32_t node, line;
    const char *file;
};

/* It has no padding. */
struct heap_frame {
    const char *file, *method;
    uint64_t line;
};

/* The frames of a Thread or Fiber, innermost first. */
struct heap_stack {
    uint32_t node;
    uint32_t frames; /* id in `frame_lists` */
};

/* The instance variable in which a cache keeps its limit. */
struct heap_limit {
    uint32_t node;
    const char *name;
    uint64_t value;
};

/* Equal Strings have equal digests. */
struct heap_digest {
    uint64_t digest;
    uint32_t node;
};

/* Texts are valid UTF-8, and may hold control characters. */
struct heap {
    /* The last node is `root`, which refers to each group of roots. */
    struct VEC(struct heap_node) nodes;
    struct VEC(struct heap_edge) edges;
    struct VEC(struct heap_kind) kinds;
    /* These are in the order of nodes. */
    struct VEC(struct heap_value) values;
    struct VEC(struct heap_source) sources;
    struct VEC(struct heap_stack) stacks;
    struct VEC(struct heap_limit) limits;
    struct VEC(struct heap_digest) digests; /* in the order of digests */
    struct intern_table texts, labels, sites, frame_lists;
    uint32_t root;
    uint64_t bytes;    /* of all objects */
    uint64_t dangling; /* references to objects that the file does not have */
    struct heap_gaps gaps;
    /* Only in files that have them: the process before its fork, and its live objects' slots. */
    struct memory_parts memory;
    uint64_t slot_bytes;
};

void heap_deinit(struct heap *heap);
/* A malloc'ed array in which every item is HEAP_NONE. */
MUST_CHECK struct error *heap_allocate_none(uint32_t **array, size_t count);

static inline const struct heap_kind *heap_kind_of(const struct heap *heap, uint32_t node)
{
    return &heap->kinds.items[heap->nodes.items[node].kind];
}

static inline uint32_t heap_edges_end(const struct heap *heap, uint32_t node)
{
    return node == heap->root ? (uint32_t)heap->edges.count
                              : heap->nodes.items[node + 1].first_edge;
}

#define HEAP_EACH_EDGE(edge, heap, node)                                                           \
    for (const struct heap_edge *                                                                  \
             edge = (heap)->edges.items + (heap)->nodes.items[node].first_edge,                    \
            *edge##_end = (heap)->edges.items + heap_edges_end(heap, node);                        \
         edge < edge##_end; edge++)

static inline bool heap_is_module(const struct heap_kind *kind)
{
    return kind->type == HEAP_CLASS || kind->type == HEAP_MODULE;
}

/* These take the names that dumps have: "VM/thread", "iseq". */
bool heap_is_struct(const struct heap_kind *kind, const char *name);
bool heap_is_imemo(const struct heap_kind *kind, const char *name);
/* A Thread or a Fiber. */
bool heap_has_stack(const struct heap_kind *kind);
/* Inline caches fill for as long as a program runs code that it has not run before. */
bool heap_is_inline_cache(const struct heap_kind *kind);
/* A class also caches the method entries that it inherits. Its own refer back to it. */
bool heap_method_is_of(const struct heap *heap, uint32_t method, uint32_t module);

/* Whether the edge leads from a copy or a slice to the String or Array that has its contents. */
static inline bool heap_is_buffer_of(const struct heap *heap, uint32_t from,
                                     const struct heap_edge *edge)
{
    const struct heap_kind *kind = heap_kind_of(heap, from);
    return kind->shared && edge->label == HEAP_NO_LABEL &&
           heap_kind_of(heap, edge->to)->type == kind->type;
}

/* Null, with `line` 0, if the snapshot does not say where the object was allocated. */
const char *heap_site_of(const struct heap *heap, uint32_t site, uint32_t *line);
/* Null unless contents were asked for, and the snapshot has them. */
const char *heap_value_of(const struct heap *heap, uint32_t node);
/* Null if the snapshot does not say. */
const struct heap_source *heap_source_of(const struct heap *heap, uint32_t node);
/* The source of the code that a Proc or a method entry runs, or null. */
const struct heap_source *heap_code_of(const struct heap *heap, uint32_t node);
/* The part of a Thread's or Fiber's bytes that is its VM stack, most of which is never touched. */
uint64_t heap_stack_bytes(const struct heap *heap, uint32_t node);
/* The bytes without a VM stack, or the spare capacity of a large String, Array or Hash. Capacity
 * doubles now and then, and so hides steady growth. */
uint64_t heap_used_bytes(const struct heap *heap, uint32_t node);
