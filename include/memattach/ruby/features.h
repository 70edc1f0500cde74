/* Reads $LOADED_FEATURES, the files that a running Ruby has required. */
#pragma once

#include "memattach/ruby/vm.h"

struct ruby_features {
    uint64_t variable;    /* the address of the VM's reference to the Array; 0 if not found */
    uint64_t count, last; /* how many have been visited, and the last of those Strings */
};

struct ruby_features ruby_find_features(const struct ruby_vm *vm);
/* Visits those that are new since the last call, and at times others again. */
void ruby_visit_features(const struct ruby *ruby, struct ruby_features *features,
                         void (*visit)(void *context, const char *path), void *context);
