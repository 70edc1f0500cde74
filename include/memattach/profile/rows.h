/* A profile grouped and sorted into the rows of a table. */
#pragma once

#include "memattach/profile/profile.h"

enum rows_grouping {
    ROWS_BY_CLASS,
    ROWS_BY_SITE,
    ROWS_BY_FILE,
    ROWS_BY_GEM,
    ROWS_BY_STACK,
    ROWS_BY_DEFAULT, /* no choice was made: sites, and whatever else suits the view */
};

enum rows_order {
    ROWS_MOST_ALLOCATED,
    ROWS_MOST_LIVE,
    ROWS_MOST_BYTES, /* live bytes, then allocated bytes */
};
