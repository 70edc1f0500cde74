#pragma once

#include "memattach/os/proc/maps.h"

/* Opens for reading the very file that a process has mapped, whatever is at its path by now. */
MUST_CHECK struct error *mapped_file_open(pid_t pid, const struct mapping *mapping, int *file);
