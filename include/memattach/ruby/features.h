/* Reads $LOADED_FEATURES, the files that a running Ruby has required. */
#pragma once

#include "memattach/ruby/vm.h"

struct ruby_features {
    uint64_t variable;    /* the address of the VM's reference to the Array; 0 if not found */
    uint64_t count, last; /* the number of Strings visited, and the last of them */
};

struct ruby_features ruby_find_features(const struct ruby_vm *vm);
/* Visits the paths added since the last call, or all of them if some were deleted. */
void ruby_visit_features(const struct ruby *ruby, struct ruby_features *features,
                         void (*visit)(void *context, const char *path), void *context);
