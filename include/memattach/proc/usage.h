/* What a process's memory is used for. */
#pragma once

#include "memattach/proc/maps.h"

/* The size of its libraries' code, which changes when one is loaded; 0 if it cannot be read. */
uint64_t proc_library_bytes(pid_t pid);
