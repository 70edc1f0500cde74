#include "memattach/model/profile_schema.h"

#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/counts.h"
#include "memattach/model/native.h"

#include <math.h>
#include <string.h>

/* Before the year 5000, and far longer than any profile. */
#define MOST_SECONDS 9e10
#define MOST_TEXT_BYTES 65536

// clang-format off
#define NEEDED(record, name, type) {#name, type, offsetof(struct record, name), true}
#define OPTIONAL(record, name, type) {#name, type, offsetof(struct record, name), false}
// clang-format on

const struct member profile_members[] = {
    NEEDED(profile, pid, MEMBER_SMALL),
    OPTIONAL(profile, command, MEMBER_TEXT),
    OPTIONAL(profile, directory, MEMBER_TEXT),
    OPTIONAL(profile, hook_style, MEMBER_TEXT),
    OPTIONAL(profile, attached_at, MEMBER_SECONDS),
    OPTIONAL(profile, started_at, MEMBER_SECONDS),
    NEEDED(profile, duration_seconds, MEMBER_SECONDS),
    OPTIONAL(profile, longest_pause_seconds, MEMBER_SECONDS),
    OPTIONAL(profile, peak_seconds, MEMBER_SECONDS),
    OPTIONAL(profile, sample_rate, MEMBER_SMALL),
    OPTIONAL(profile, stack_rate, MEMBER_SMALL),
    OPTIONAL(profile, buffers_measured, MEMBER_FLAG),
    {0},
};

const struct member counts_members[] = {
    NEEDED(profile_counts, allocated, MEMBER_COUNT),
    NEEDED(profile_counts, freed, MEMBER_COUNT),
    NEEDED(profile_counts, live, MEMBER_COUNT),
    OPTIONAL(profile_counts, allocated_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, live_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, live_buffer_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, peak_live, MEMBER_COUNT),
    OPTIONAL(profile_counts, peak_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, earlier_live, MEMBER_COUNT),
    OPTIONAL(profile_counts, earlier_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, freed_by_age, MEMBER_AGES),
    OPTIONAL(profile_counts, live_by_age, MEMBER_AGES),
    {0},
};

const struct member site_members[] = {
    NEEDED(profile_site, file, MEMBER_TEXT),
    NEEDED(profile_site, line, MEMBER_SMALL),
    {"class", MEMBER_TEXT, offsetof(struct profile_site, class_name), true},
    {0},
};

const struct member frame_members[] = {
    NEEDED(profile_frame, label, MEMBER_TEXT),  NEEDED(profile_frame, method, MEMBER_TEXT),
    NEEDED(profile_frame, file, MEMBER_TEXT),   NEEDED(profile_frame, line, MEMBER_SMALL),
    OPTIONAL(profile_frame, is_c, MEMBER_FLAG), {0},
};

const struct member stack_members[] = {
    NEEDED(profile_stack, site, MEMBER_SMALL),
    OPTIONAL(profile_stack, cut, MEMBER_FLAG),
    OPTIONAL(profile_stack, samples, MEMBER_COUNT),
    {0},
};

const struct member moment_members[] = {
    NEEDED(profile_moment, seconds, MEMBER_SECONDS),
    OPTIONAL(profile_moment, rss_bytes, MEMBER_COUNT),
    OPTIONAL(profile_moment, allocated, MEMBER_COUNT),
    OPTIONAL(profile_moment, live, MEMBER_COUNT),
    OPTIONAL(profile_moment, minor_gcs, MEMBER_COUNT),
    OPTIONAL(profile_moment, major_gcs, MEMBER_COUNT),
    {0},
};

const struct member warning_members[] = {
    NEEDED(profile_warning, code, MEMBER_TEXT),
    NEEDED(profile_warning, message, MEMBER_TEXT),
    {0},
};

const char *const ending_names[] = {
    [PROFILE_RUNNING] = "running",        [PROFILE_RESTORED] = "restored",
    [PROFILE_EXITED] = "exited",          [PROFILE_EXECED] = "execed",
    [PROFILE_LEFT_INERT] = "left_inert",  [PROFILE_NOT_RESTORED] = "not_restored",
    [PROFILE_UNKNOWN_ENDING] = "unknown",
};

static json_t *member_to_json(enum member_type type, const void *field)
{
    switch (type) {
    case MEMBER_COUNT:
        return json_count(*(const uint64_t *)field);
    case MEMBER_SMALL:
        return json_count(*(const uint32_t *)field);
    case MEMBER_SECONDS:
        return json_real(fmax(*(const double *)field, 0));
    case MEMBER_FLAG:
        return json_boolean(*(const bool *)field);
    case MEMBER_TEXT:
        return json_string(*(const char *const *)field);
    default: {
        json_t *ages = json_array();
        for (size_t age = 0; age < PROFILE_AGES; age++)
            ages = json_appended(ages, json_count(((const uint64_t *)field)[age]));
        return ages;
    }
    }
}

json_t *members_to_json(const struct member *members, const void *record)
{
    json_auto_t *object = json_object();
    for (const struct member *member = members; member->key; member++)
        if (json_object_set_new_nocheck(
                object, member->key,
                member_to_json(member->type, (const char *)record + member->offset)))
            return NULL;
    return json_incref(object);
}

json_t *caller_to_json(const char *class_name)
{
    struct caller_name name = caller_name_of(class_name);
    return json_pack("{ss#ss}", "library", class_name, name.library_length, "function",
                     name.function);
}

json_t *native_site_to_json(const struct profile_site *site)
{
    return json_joined(json_pack("{ssso}", "file", site->file, "line", json_count(site->line)),
                       caller_to_json(site->class_name));
}

static bool read_count(const json_t *value, uint64_t most, uint64_t *count)
{
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && *count <= most;
}

static struct error *read_text(const json_t *value, struct profile *profile, const char **text)
{
    if (!json_is_string(value) || json_string_length(value) > MOST_TEXT_BYTES)
        return error_new("is not a string of at most %d bytes", MOST_TEXT_BYTES);
    AUTO_FREE char *valid = text_to_utf8(json_string_value(value), json_string_length(value));
    return valid ? intern_string(&profile->strings, valid, text) : error_no_memory();
}

static struct error *member_from_json(enum member_type type, const json_t *value,
                                      struct profile *profile, void *field)
{
    uint64_t count;
    switch (type) {
    case MEMBER_COUNT:
        return read_count(value, COUNTS_LIMIT, field) ? NULL : error_new("is not a count");
    case MEMBER_SMALL:
        if (!read_count(value, UINT32_MAX, &count))
            return error_new("is not a whole number from 0 to 2^32 - 1");
        *(uint32_t *)field = (uint32_t)count;
        return NULL;
    case MEMBER_SECONDS:
        *(double *)field = json_number_value(value);
        return json_is_number(value) && *(double *)field >= 0 && *(double *)field <= MOST_SECONDS
                   ? NULL
                   : error_new("is not a time in seconds");
    case MEMBER_FLAG:
        *(bool *)field = json_is_true(value);
        return json_is_boolean(value) ? NULL : error_new("is neither true nor false");
    case MEMBER_TEXT:
        return read_text(value, profile, field);
    default:
        for (size_t age = 0; age < PROFILE_AGES; age++)
            if (json_array_size(value) != PROFILE_AGES ||
                !read_count(json_array_get(value, age), COUNTS_LIMIT, (uint64_t *)field + age))
                return error_new("is not a list of %d counts", PROFILE_AGES);
        return NULL;
    }
}

struct error *members_from_json(const struct member *members, const json_t *object,
                                struct profile *profile, void *record)
{
    for (const struct member *member = members; member->key; member++) {
        const json_t *value = json_object_get(object, member->key);
        if (value)
            TRY(error_prefix(
                member_from_json(member->type, value, profile, (char *)record + member->offset),
                "\"%s\" ", member->key));
        else if (member->required)
            return error_new("\"%s\" is missing", member->key);
    }
    return NULL;
}
