#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/counts.h"
#include "memattach/model/json_members.h"

#include <math.h>

/* Before the year 5000, and far longer than any profile. */
#define MOST_SECONDS 9e10
#define MOST_TEXT_BYTES 65536

static json_t *member_to_json(enum member_type type, const void *field)
{
    switch (type) {
    case MEMBER_COUNT:
        return json_count(*(const uint64_t *)field);
    case MEMBER_SMALL:
    case MEMBER_PID:
        return json_count(*(const uint32_t *)field);
    case MEMBER_SECONDS:
        return json_real(fmax(*(const double *)field, 0));
    case MEMBER_RATE:
        return json_real(round(*(const double *)field));
    case MEMBER_FLAG:
        return json_boolean(*(const bool *)field);
    case MEMBER_TEXT:
        return json_text(*(const char *const *)field);
    default:
        return json_counts(field, PROFILE_AGES);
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

static bool read_count(const json_t *value, uint64_t most, uint64_t *count)
{
    *count = (uint64_t)json_integer_value(value);
    return json_is_integer(value) && *count <= most;
}

struct error *text_from_json(const json_t *value, struct intern_table *strings, const char **text)
{
    if (!json_is_string(value) || json_string_length(value) > MOST_TEXT_BYTES)
        return error_new("is not a string of at most %d bytes", MOST_TEXT_BYTES);
    AUTO_FREE char *valid = text_to_utf8(json_string_value(value), json_string_length(value));
    return valid ? intern_string(strings, valid, text) : error_no_memory();
}

static struct error *member_from_json(enum member_type type, const json_t *value,
                                      struct intern_table *strings, void *field)
{
    uint64_t count;
    switch (type) {
    case MEMBER_COUNT:
        return read_count(value, COUNTS_LIMIT, field) ? NULL : error_new("is not a count");
    case MEMBER_SMALL:
    case MEMBER_PID:
        if (!read_count(value, type == MEMBER_PID ? INT32_MAX : UINT32_MAX, &count))
            return error_new(type == MEMBER_PID ? "is not a PID"
                                                : "is not a whole number from 0 to 2^32 - 1");
        *(uint32_t *)field = (uint32_t)count;
        return NULL;
    case MEMBER_SECONDS:
        *(double *)field = json_number_value(value);
        return json_is_number(value) && *(double *)field >= 0 && *(double *)field <= MOST_SECONDS
                   ? NULL
                   : error_new("is not a time in seconds");
    case MEMBER_RATE:
        *(double *)field = json_number_value(value);
        return json_is_number(value) && fabs(*(double *)field) <= (double)COUNTS_LIMIT
                   ? NULL
                   : error_new("is not a rate");
    case MEMBER_FLAG:
        *(bool *)field = json_is_true(value);
        return json_is_boolean(value) ? NULL : error_new("is neither true nor false");
    case MEMBER_TEXT:
        return text_from_json(value, strings, field);
    default:
        for (size_t age = 0; age < PROFILE_AGES; age++)
            if (json_array_size(value) != PROFILE_AGES ||
                !read_count(json_array_get(value, age), COUNTS_LIMIT, (uint64_t *)field + age))
                return error_new("is not a list of %d counts", PROFILE_AGES);
        return NULL;
    }
}

struct error *members_from_json(const struct member *members, const json_t *object,
                                struct intern_table *strings, void *record)
{
    for (const struct member *member = members; member->key; member++) {
        const json_t *value = json_object_get(object, member->key);
        if (value)
            TRY(error_prefix(
                member_from_json(member->type, value, strings, (char *)record + member->offset),
                "\"%s\" ", member->key));
        else if (member->required)
            return error_new("\"%s\" is missing", member->key);
    }
    return NULL;
}
