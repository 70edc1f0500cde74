/* What is derived from one process, and handed to the agent. */
#pragma once

#include <stdint.h>

#define RUBY_COUNTER_LIMIT 8

struct ruby_addresses {
    /* Of the current execution context: from 3.0 an offset from fs, and before that an address. */
    uint64_t context;
    uint64_t frame_size;
    uint64_t gc_count;
    uint64_t single_ractor; /* not null until a second Ractor starts; this is 0 before 3.0 */
    uint64_t counters[RUBY_COUNTER_LIMIT]; /* add up to the objects allocated; 0 where unused */
    uint64_t total_moved; /* from 3.4, where those count moves by compaction too; otherwise 0 */

    /* None of these functions allocates or raises, and only the last takes a lock. */
    uint64_t iseq_path, iseq_label, iseq_line_no, iseq_first_lineno;
    uint64_t class_real, class_path_cached, class_get_superclass;
    uint64_t id2str;
    /* In 3.2 a class's name is behind the VM's lock. These take it without waiting for a GC that
     * another Ractor wants, and release it. Otherwise 0. */
    uint64_t lock_vm, unlock_vm;

    uint64_t body_parent; /* where an iseq's body has the iseq around it; 0 if not needed */
};

/* How a thread finds its own frames, and whether it has the GVL. All 0 if that is not known. */
struct ruby_threads {
    /* Before 3.0, the address of a thread's rb_thread_t is the value of a pthread key. The pointer
     * at offset `key_table` from fs leads to the values, and this one is at offset `own_thread`. */
    uint32_t key_table, own_thread;
    uint32_t context_in_thread, thread_in_context;
    uint32_t blocking_in_thread; /* of a pointer that is set while it has let go of the GVL */
    uint64_t during_gc;          /* rb_during_gc */
};

#define RUBY_OPCODE_LIMIT 128

enum instruction_trait {
    INSTRUCTION_ALLOCATES = 1, /* it may call malloc with no frame of a method above its own */
    INSTRUCTION_IS_LEAF = 2,   /* and does so before it advances pc */
    INSTRUCTION_COPIES = 4,    /* its operands into a new block */
};

struct ruby_instructions {
    uint64_t handlers; /* Ruby's table: `count` addresses, then those of the traced variants */
    uint32_t count;    /* 0 if pc does not lag, or if the table was not found */
    uint8_t traits[RUBY_OPCODE_LIMIT];
};
