#pragma once

#include "memattach/report/views.h"

/* A warning for each thing that the snapshot lacks. */
void add_gaps(struct block *summary, const struct heap_gaps *gaps, const char *name);
