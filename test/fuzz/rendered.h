/* Checks for the targets that render what they have read. */
#pragma once

#include "memattach/report/layout.h"

#include <stdlib.h>
#include <string.h>

static inline void check_lines(char *text)
{
    for (char *line; (line = strsep(&text, "\n"));)
        if (layout_width(line) > PAGE_WIDTH || strchr(line, '\033'))
            abort();
}
