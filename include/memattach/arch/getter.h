/* Interprets a small accessor function over a process's memory, to learn where it finds its
 * result. That gives the addresses of variables and fields that no symbol names. Nothing runs in
 * the process, and nothing is written to it. */
#pragma once

#include "memattach/base/memory.h"

struct getter_call {
    const struct memory *memory;
    uint64_t code_start, code_end; /* it may run only this code */
    uint64_t function, argument;
    uint64_t thread_pointer;   /* for a function that reads thread-local data */
    unsigned tls_vector_entry; /* bytes for each module in libc's vector of thread-local blocks */
};

/* The result is `base->field`, where `base` was itself read from `base_address`. */
struct getter_result {
    uint64_t value, address;
    uint64_t base, base_address;
    uint64_t first_tested; /* the address of the first variable that decided a branch, or 0 */
};

/* False if the function does anything that an accessor would not. `first_tested` is set even so. */
bool getter_run(const struct getter_call *call, struct getter_result *result);
