/* The GC's own variables, by which Ruby decides when to collect and how much. */
#pragma once

#include "memattach/ruby/vm.h"

/* Addresses. */
struct gc_triggers {
    uint64_t flags;
    uint64_t major_reasons; /* an int; unless it is 0, the next GC is a major one */
    uint64_t allows_major;  /* a bool that GC.config sets; 0 before 3.4 */
    /* A malloc that finds the first above the second starts a GC, which zeroes the first. */
    uint64_t malloc_bytes, malloc_limit;
};

/* The address of the byte with GC_FLAG_*. */
MUST_CHECK struct error *ruby_find_gc_flags(const struct ruby_vm *vm, uint64_t *address);
/* They are to be written to, so it fails unless both the code and the values bear them out. */
MUST_CHECK struct error *ruby_find_gc_triggers(const struct ruby_vm *vm,
                                               struct gc_triggers *triggers);
