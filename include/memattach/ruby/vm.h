/* The running VM: where its variables are, and what its own counters say. */
#pragma once

#include "memattach/protocol/ruby_addresses.h"
#include "memattach/ruby/ruby.h"

struct ruby_vm {
    const struct ruby *ruby;
    struct ruby_addresses at;
    uint64_t objspace;
    uint64_t gc_count_getter, context_getter;
};

/* Works on a running process. ERROR_AGAIN means that Ruby is still starting. */
MUST_CHECK struct error *ruby_vm_locate(struct ruby_vm *vm, const struct ruby *ruby);

/* Finds a thread's frames, and verifies on them the layout that the agent will assume. The process
 * must be stopped; `thread_pointer` is its main thread's. */
MUST_CHECK struct error *ruby_vm_check_frames(struct ruby_vm *vm, uint64_t thread_pointer);

struct ruby_counters {
    uint64_t allocated, gcs, major_gcs;
    uint64_t moves;         /* by compaction, included in `allocated`; needs total_moved */
    uint64_t pending_moves; /* of a compaction in progress; needs moves_by_type */
    bool parallel;          /* a second Ractor has been started */
};

/* False, with `counters` unchanged, once the VM is gone. */
bool ruby_vm_read(const struct ruby_vm *vm, struct ruby_counters *counters);

/* Whether the VM counts each move by compaction as an allocation. */
bool ruby_counts_moves(const struct ruby_vm *vm);

/* By how much the VM's counter may be off, apart from moves. */
uint64_t ruby_counter_slack(const struct ruby_vm *vm, const struct ruby_counters *counters);
