/* The running VM: where its variables are, and what its own counters say. */
#pragma once

#include "memattach/ruby/addresses.h"
#include "memattach/ruby/ruby.h"

struct ruby_vm {
    const struct ruby *ruby;
    struct ruby_addresses at;
    uint64_t objspace;
    uint64_t gc_count_getter, context_getter;
};

/* Needs no stop. ERROR_AGAIN means that Ruby is still starting. */
MUST_CHECK struct error *ruby_vm_locate(struct ruby_vm *vm, const struct ruby *ruby);

/* Finds a thread's frames, and checks on them all that the agent will assume. The process must be
 * stopped; `thread_pointer` is its main thread's fs base. */
MUST_CHECK struct error *ruby_vm_check_frames(struct ruby_vm *vm, uint64_t thread_pointer);

struct ruby_counters {
    uint64_t allocated, gcs, major_gcs;
    bool parallel; /* a second Ractor has been started */
};

/* False, with `counters` unchanged, once the VM is gone. */
bool ruby_vm_read(const struct ruby_vm *vm, struct ruby_counters *counters);

/* By how much the VM's counter may exceed the true number of allocations. */
uint64_t ruby_counter_slack(const struct ruby_vm *vm, const struct ruby_counters *counters,
                            uint64_t moves);
