/* Reads a saved report that is small enough to parse whole. */
#pragma once

#include "memattach/model/json_members.h"

#include <zlib.h>

/* Goes through a list. One that is missing is empty. */
#define EACH_ITEM(item, object, key)                                                               \
    for (size_t item##_index = 0;                                                                  \
         ((item) = json_array_get(json_object_get(object, key), item##_index)); item##_index++)

/* Appends a zeroed item to a VEC, and points `item` at it. */
#define TRY_APPEND(item, vec)                                                                      \
    TRY(VEC_PUSH(vec, (__typeof__(*(vec)->items)){0}));                                            \
    __typeof__((vec)->items)(item) = (vec)->items + (vec)->count - 1

/* Also checks "report_version". `noun` names the kind of report in errors. */
MUST_CHECK struct error *report_file_parse(gzFile file, const char *noun, json_t **saved);

/* "" unless the member is a string. */
const char *text_at(const json_t *object, const char *key);
/* Gives the last of the `names` that the member has. */
MUST_CHECK struct error *read_choice(const json_t *object, const char *key,
                                     const char *const *names, unsigned count, unsigned *choice);
