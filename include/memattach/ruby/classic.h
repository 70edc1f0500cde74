/* Ruby 1.8.7, with or without the patches of Ruby Enterprise Edition. It has little in common with
 * the later ones: one native thread, one global freelist, and a tree of nodes for code. */
#pragma once

#include "memattach/protocol/classic_addresses.h"
#include "memattach/ruby/vm.h"

#define CLASSIC_VERSION "1.8.7"

/* ERROR_AGAIN from these two means that Ruby is still starting. Both work on a running process. */
MUST_CHECK struct error *classic_choose_layout(struct ruby *ruby);
/* `file` is the open file that the image was mapped from, for its symbol table. */
MUST_CHECK struct error *classic_locate(struct classic_addresses *at, const struct ruby *ruby,
                                        int file);

/* The 1.8.7 parts of ruby_vm_read(), ruby_name_internal() and ruby_buffer_bytes(). */
bool classic_vm_read(const struct ruby_vm *vm, struct ruby_counters *counters);
void classic_name_internal(unsigned type, char *name, size_t size);
uint64_t classic_buffer_bytes(const struct ruby_layout *layout, const uint64_t *slot);
