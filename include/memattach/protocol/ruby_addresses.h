/* Addresses and offsets that vary by build, found in one process and handed to the agent. */
#pragma once

#include <stdint.h>

#define RUBY_COUNTER_LIMIT 8

struct ruby_addresses {
    /* Where the pointer to the current execution context is: an offset from the thread pointer if
     * context_is_thread_local, and otherwise an address. */
    uint64_t context;
    uint64_t frame_size;
    uint64_t gc_count;
    uint64_t major_gc_count; /* or 0 */
    uint64_t single_ractor;  /* of a pointer that is null once a second Ractor starts; or 0 */
    uint64_t counters[RUBY_COUNTER_LIMIT]; /* their sum is the objects allocated; 0 if unused */
    uint64_t total_moved;                  /* of the count of moves that `counters` include; or 0 */

    /* None of these functions allocates or raises, and only the last takes a lock. */
    uint64_t iseq_path, iseq_label, iseq_line_no, iseq_first_lineno;
    uint64_t class_real, class_path_cached, class_get_superclass;
    uint64_t id2str;
    /* If class_names_need_lock, these take the VM's lock, without joining a GC that another Ractor
     * wants, and release it. Otherwise they are 0. */
    uint64_t lock_vm, unlock_vm;

    uint64_t body_parent; /* offset of parent_iseq in an iseq's body; 0 if not needed */
};

/* How a thread finds its own frames, and whether it has the GVL. All 0 if that is not known. */
struct ruby_threads {
    /* Unless context_is_thread_local, a pthread key holds each thread's rb_thread_t. The pointer at
     * offset `key_table` from the thread pointer leads to the values of the keys, and Ruby's is at
     * offset `own_thread` in them. */
    int32_t key_table;
    uint32_t own_thread;
    uint32_t context_in_thread, thread_in_context;
    uint32_t blocking_in_thread; /* offset of a pointer that is set while the GVL is released */
    uint64_t during_gc;          /* rb_during_gc */
};

#define RUBY_OPCODE_LIMIT 128

enum instruction_trait {
    INSTRUCTION_ALLOCATES = 1, /* may call malloc without pushing a frame */
    INSTRUCTION_IS_LEAF = 2,   /* does so before it advances pc */
    INSTRUCTION_COPIES = 4,    /* copies its operands into a new block */
};

struct ruby_instructions {
    uint64_t handlers; /* Ruby's table: `count` addresses, then those of the traced variants */
    uint32_t count;    /* 0 if pc does not lag, or if the table was not found */
    uint8_t traits[RUBY_OPCODE_LIMIT];
};
