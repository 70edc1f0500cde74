/* Names the library and function that a return address lies in. */
#pragma once

#include "memattach/os/elf/demangle.h"
#include "memattach/os/proc/maps.h"
#include "memattach/os/proc/process.h"

struct caller_library;

/* Starts as `{.process = process}`. */
struct callers {
    const struct process *process;
    struct maps maps;
    struct VEC(struct caller_library *) libraries;
    double read_at;
    struct demangled name; /* of the latest function, unless a table has it */
};

void callers_deinit(struct callers *callers);
/* Reads the mappings again, after a library is loaded or unloaded. If the process has exited, the
 * old ones stay. */
void callers_refresh(struct callers *callers);

/* A function with no symbol is named by its address in the file. The texts are untrusted, and last
 * until the next call. */
MUST_CHECK struct error *callers_name(struct callers *callers, uint64_t return_address,
                                      const char **name, const char **function);
