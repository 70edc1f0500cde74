/* The members of a saved verdict, which saving and loading share. */
#pragma once

#include "memattach/model/profile_schema.h"
#include "memattach/model/verdict.h"

extern const struct member summary_members[], rss_members[], size_members[], stack_frame_members[],
    process_members[], holder_reading_members[], process_reading_members[], part_rate_members[],
    cause_members[], limit_members[];

/* As verdict_load(), for one that is part of another report. */
MUST_CHECK struct error *verdict_from_json(const json_t *saved, struct verdict *verdict);
