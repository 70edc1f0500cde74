/* What to do about a part of RSS that is unusually large. */
#pragma once

#include "memattach/report/memory_view.h"

struct remedy {
    char text[256];
};

struct remedy fragmentation_remedy(const struct memory_parts *parts);
/* A paragraph for each such part, the largest first. */
void add_remedies(struct block *parent, const struct memory_parts *parts, struct live_bytes live);
