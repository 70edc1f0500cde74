/* The agent that walks the heap of a forked copy: what it and memattach agree on. It never runs in
 * the live process. */
#pragma once

#include "memattach/port/machine.h"
#include "memattach/protocol/agent.h"

/* Offsets in the image. After a fault, HEAP_ENTRY_RECOVER abandons the step in progress. */
#define HEAP_ENTRY_START 0
#define HEAP_ENTRY_RECOVER 16

#ifndef __ASSEMBLER__

#include "memattach/protocol/ruby_abi.h"

#define HEAP_BATCH_WORDS 0x20000
#define HEAP_STACK_LIMIT 256
#define HEAP_NAME_LIMIT 255
#define HEAP_PATH_LIMIT 1024
#define HEAP_FRAME_LIMIT 64 /* of one Thread or Fiber */
#define HEAP_VALUE_LIMIT 0x10000

/* Every Ruby that we support exports these. */
#define EACH_HEAP_FUNCTION(X)                                                                      \
    X(rb_attr_get)                                                                                 \
    X(rb_class_get_superclass)                                                                     \
    X(rb_class_path_cached)                                                                        \
    X(rb_class_real)                                                                               \
    X(rb_gc_mark_locations)                                                                        \
    X(rb_gv_get)                                                                                   \
    X(rb_hash_size)                                                                                \
    X(rb_id2str)                                                                                   \
    X(rb_intern)                                                                                   \
    X(rb_iseq_first_lineno)                                                                        \
    X(rb_iseq_label)                                                                               \
    X(rb_iseq_line_no)                                                                             \
    X(rb_iseq_path)                                                                                \
    X(rb_ivar_foreach)                                                                             \
    X(rb_memhash)                                                                                  \
    X(rb_mod_const_at)                                                                             \
    X(rb_obj_memsize_of)                                                                           \
    X(rb_objspace_data_type_name)                                                                  \
    X(rb_objspace_reachable_objects_from)                                                          \
    X(rb_objspace_reachable_objects_from_root)                                                     \
    X(rb_protect)                                                                                  \
    X(rb_ruby_verbose_ptr)                                                                         \
    X(rb_str_capacity)                                                                             \
    X(rb_struct_aref)                                                                              \
    X(rb_sym2str)                                                                                  \
    X(rb_thread_main)

/* Some Rubies lack these, and the address is then 0. */
#define EACH_OPTIONAL_HEAP_FUNCTION(X)                                                             \
    X(rb_objspace_garbage_object_p)                                                                \
    X(rb_objspace_markable_object_p)

#define HEAP_FUNCTION_FIELD(name) uint64_t name;

struct heap_config {
    struct {
        EACH_HEAP_FUNCTION(HEAP_FUNCTION_FIELD)
        EACH_OPTIONAL_HEAP_FUNCTION(HEAP_FUNCTION_FIELD)
    } functions;
    struct ruby_layout layout;
    uint64_t gc_flags;        /* the address of the byte with GC_FLAG_* */
    uint64_t current_context; /* ruby_addresses.context if that is an address, or 0 */
    uint64_t single_ractor;   /* as in ruby_addresses */
    uint64_t frame_size;      /* likewise */
    uint64_t digest_salt[2];  /* random, and never saved; zeros if Strings get no digests */
    bool strings;
    /* The machine stacks of threads that were running, whose ends the VM does not know. */
    uint32_t stack_count;
    struct {
        uint64_t start, end;
    } stacks[HEAP_STACK_LIMIT];
};

/* A line of the snapshot comes from a root or an object, then its texts, its references, its
 * labels and limits, its source and its frames, in that order. */
enum heap_record_kind {
    RECORD_ROOT = 1,   /* a text */
    RECORD_OBJECT,     /* a struct heap_object */
    RECORD_TEXT,       /* a text, of the enum heap_text in `detail` */
    RECORD_REFERENCES, /* addresses; there may be several such records */
    RECORD_LABEL,      /* an address and a text, of the kind in `detail` */
    RECORD_LIMIT,      /* a number and the name of its variable */
    RECORD_SOURCE,     /* a line and a file */
    RECORD_FRAME,      /* a line, and a method's name of `detail` bytes followed by a file */
};

enum heap_text {
    TEXT_NAME,
    TEXT_REAL_CLASS_NAME,
    TEXT_STRUCT,
    TEXT_VALUE,
    TEXT_KINDS,
};

enum heap_label {
    LABEL_VARIABLE, /* its name says what it is: @a, @@a, $a, self */
    LABEL_CONSTANT,
    LABEL_KEY,
    LABEL_MEMBER,
    LABEL_LOCAL,
    LABEL_FIBER_LOCAL,
    LABEL_THREAD_VARIABLE,
    LABEL_FIBER_STORAGE,
    LABEL_KINDS,
};

/* `size` bytes follow, padded to a whole word. */
struct heap_record {
    uint16_t kind, detail;
    uint32_t size;
};

struct heap_object {
    uint64_t address, flags, class, memsize;
    uint64_t measure;  /* a length, size, descriptor or superclass, by type */
    uint64_t capacity; /* of a String */
    uint64_t digest;   /* the same for equal Strings; 0 for none */
};

enum heap_progress {
    HEAP_WALKING,
    HEAP_FINISHED,
    HEAP_FAILED,
    HEAP_OUT_OF_MEMORY,
};

/* The agent fills a batch, and then traps so that memattach reads it. */
struct heap_batch {
    uint32_t progress, used;
    /* Running counts of the objects whose size, references or labels could not be read. */
    uint64_t unsized, unread, unlabelled;
    uint64_t slot_bytes; /* of the objects so far */
    uint64_t words[HEAP_BATCH_WORDS];
};

/* The start of the agent's data, which is zeroed at first. */
struct heap_exchange {
    struct heap_config config;
    struct heap_batch batch;
};

/* The agent has a bitmap of visited objects for each 256 MB of addresses, and a pointer to each. */
#define ZONE_SHIFT 28
#define HEAP_DATA_BYTES ((UINT64_C(2) << 20) + (UINT64_C(8) << (ADDRESS_BITS - ZONE_SHIFT)))

extern const struct agent_image agent_heap_image;

#endif
