/* Where the stub for remote calls goes: the last bytes of an executable mapping. */
#pragma once

#include "memattach/os/proc/maps.h"
#include "memattach/os/tracee/remote.h"

/* The stub's address if it were in this mapping, or 0 if it cannot be. */
uint64_t padding_of(const struct mapping *mapping);
/* Finds such a place that no segment uses and that holds only zeros. */
MUST_CHECK struct error *padding_find(const struct memory *memory, const struct maps *maps,
                                      uint64_t *stub);
