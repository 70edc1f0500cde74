/* One line of a snapshot. */
#pragma once

#include "memattach/base/vec.h"
#include "memattach/model/heap_gaps.h"
#include "scanner.h"

struct labelled {
    uint64_t address;
    struct span label;
};

/* A file and a line, with a frame's method; or a variable and its value. */
struct tuple {
    struct span text;
    uint64_t number;
    struct span method;
};

struct line_counts {
    uint64_t objects, roots, slot_bytes;
};

/* The spans point into the line. */
struct record {
    uint64_t address, class_address, superclass, bytes, length, line, digest, format_version;
    struct span type, detail, name, real_class_name, file, value;
    struct tuple source, limit;
    struct line_counts counts; /* of the whole snapshot, in its last line */
    bool shared, singleton, is_header, is_trailer;
};

/* Reused from line to line, to save allocations. */
struct record_lists {
    struct VEC(uint64_t) references;
    struct VEC(struct labelled) labels;
    struct VEC(struct tuple) frames;
};

/* The line is padded as a scanner needs, and is overwritten. A header or trailer adds to `gaps`. */
MUST_CHECK struct error *record_parse(struct record *record, struct record_lists *lists,
                                      struct heap_gaps *gaps, char *line);
