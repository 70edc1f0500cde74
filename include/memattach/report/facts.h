/* The facts about a holder, as a phrase each. They are malloc'ed, or null. */
#pragma once

#include "memattach/analysis/facts.h"

char *fact_describe_block(const struct block_fact *block);
char *fact_describe_slices(const struct slice_fact *slices);
char *fact_describe_wait(const struct wait_fact *wait);
char *fact_describe_limit(const struct limit_fact *limit);
