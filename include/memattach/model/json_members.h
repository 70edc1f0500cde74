/* Tables that map the members of a JSON object to those of a struct, for saving and loading. */
#pragma once

#include "memattach/base/intern.h"
#include "memattach/model/json_stream.h"

enum member_type {
    MEMBER_COUNT,   /* uint64_t */
    MEMBER_SMALL,   /* uint32_t */
    MEMBER_PID,     /* int, not negative */
    MEMBER_SECONDS, /* double, not negative */
    MEMBER_RATE,    /* double, saved as a whole number */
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

// clang-format off
#define NEEDED(record, name, type) {#name, type, offsetof(struct record, name), true}
#define OPTIONAL(record, name, type) {#name, type, offsetof(struct record, name), false}
// clang-format on

/* Null without memory. */
json_t *members_to_json(const struct member *members, const void *record);
/* Leaves absent members as they are. Text is made valid UTF-8, and interned in `strings`. */
MUST_CHECK struct error *members_from_json(const struct member *members, const json_t *object,
                                           struct intern_table *strings, void *record);
MUST_CHECK struct error *text_from_json(const json_t *value, struct intern_table *strings,
                                        const char **text);
