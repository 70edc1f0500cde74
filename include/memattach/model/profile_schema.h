/* The members of the saved format, which the writer and the reader share. */
#pragma once

#include "memattach/model/json_stream.h"
#include "memattach/model/profile.h"

/* Raised only for a change that an older reader would misread. New members need no new version. */
#define FORMAT_VERSION 1

enum member_type {
    MEMBER_COUNT,   /* uint64_t */
    MEMBER_SMALL,   /* uint32_t, or an int that is not negative */
    MEMBER_SECONDS, /* double, not negative */
    MEMBER_FLAG,
    MEMBER_TEXT,
    MEMBER_AGES, /* uint64_t[PROFILE_AGES] */
};

/* A list of these ends with a null key. */
struct member {
    const char *key;
    enum member_type type;
    size_t offset;
    bool required;
};

extern const struct member profile_members[], counts_members[], site_members[], frame_members[],
    stack_members[], moment_members[], warning_members[];
extern const char *const ending_names[PROFILE_UNKNOWN_ENDING + 1];

/* Null without memory. */
json_t *members_to_json(const struct member *members, const void *record);
/* A site of `profile->native`, with a library and a function for its class. */
json_t *native_site_to_json(const struct profile_site *site);
/* Leaves absent members as they are. Text is interned in `profile`. */
MUST_CHECK struct error *members_from_json(const struct member *members, const json_t *object,
                                           struct profile *profile, void *record);

/* The division of RSS. A part that is not known is null. */
json_t *memory_to_json(const struct memory_parts *parts);
MUST_CHECK struct error *memory_from_json(const json_t *object, struct memory_parts *parts);
