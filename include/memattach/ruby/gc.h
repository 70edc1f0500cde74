/* The GC's own variables, by which Ruby decides when to collect and how much. */
#pragma once

#include "memattach/ruby/vm.h"

/* Addresses. */
struct gc_triggers {
    uint64_t flags;
    uint64_t major_reasons; /* an int; unless it is 0, the next GC is a major one */
    uint64_t allows_major;  /* a bool that GC.config sets; 0 unless has_gc_config */
    /* A malloc that finds malloc_bytes above malloc_limit starts a GC, which zeroes malloc_bytes.
     */
    uint64_t malloc_bytes, malloc_limit;
};

/* The address of the byte with GC_FLAG_*. */
MUST_CHECK struct error *ruby_find_gc_flags(const struct ruby_vm *vm, uint64_t *address);
/* memattach writes to these variables, so this fails unless both the code and their values confirm
 * where they are. */
MUST_CHECK struct error *ruby_find_gc_triggers(const struct ruby_vm *vm,
                                               struct gc_triggers *triggers);
