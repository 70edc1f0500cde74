/* Finds the stacks of threads and Fibers by their contents, with no help from the VM's lists. */
#pragma once

#include "memattach/malloc/usage.h"

/* Moves the bytes of the VM stacks among malloc's large blocks from `usage` to `parts`. */
void count_vm_stacks(struct resident_pages *pages, struct malloc_usage *usage,
                     struct memory_parts *parts);
/* Claims the stacks that are mappings. It reads every page that is still unclaimed. */
void claim_mapped_stacks(struct resident_pages *pages, struct memory_parts *parts);
