/* How reports put the division of RSS. */
#pragma once

#include "memattach/model/profile.h"

struct memory_sentence {
    char text[512]; /* empty if there is nothing to say */
};

/* "RSS at the end was 80 MiB: 20 MiB in Ruby's heap pages, ..." */
struct memory_sentence memory_division(const struct memory_parts *parts);
/* That fragmentation is likely, and what to try. */
struct memory_sentence memory_advice(const struct memory_parts *parts);
