/* Found in one process that runs Ruby 1.8.7, and handed to its agent. */
#pragma once

#include "memattach/ruby/classic_names.h"

/* The addresses of variables. */
struct classic_addresses {
    uint64_t freelist, during_gc, deferred_final_list;
    uint64_t current_node, source_file, source_line;
    uint64_t counter; /* Ruby Enterprise Edition's count of allocations; otherwise 0 */
    struct classic_naming naming;
};
