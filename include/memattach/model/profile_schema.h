/* The members of a saved profile. Saving, loading and the other JSON reports share them. */
#pragma once

#include "memattach/model/json_members.h"
#include "memattach/model/profile.h"

/* Raised only for a change that an older reader would misread. New members need no new version. */
#define FORMAT_VERSION 1

extern const struct member profile_members[], site_members[], context_members[], frame_members[],
    stack_members[], moment_members[], warning_members[];
extern const char *const ending_names[PROFILE_UNKNOWN_ENDING + 1];

json_t *counts_to_json(const struct profile_counts *counts);
/* `counts` starts zeroed. */
MUST_CHECK struct error *counts_from_json(const json_t *object, struct profile_counts *counts);

/* {"library", "function"}, from the class of a malloc block. */
json_t *caller_to_json(const char *class_name);
/* A site of `profile->native`, with a library and a function for its class. */
json_t *native_site_to_json(const struct profile_site *site);
