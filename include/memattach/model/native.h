/* What --native adds to a profile.
 *
 * Blocks from malloc are a profile of their own, `profile->native`, so that all that selects,
 * groups, compares and adds up objects serves them too. A block's "class" is its caller, as
 * LIBRARY!FUNCTION, and its bytes are those that were asked for. */
#pragma once

#include "memattach/model/profile.h"

#define CALLER_SEPARATOR '!'
#define CALLER_UNKNOWN "(unknown)"

struct caller_name {
    int library_length; /* the library is that much of the class */
    const char *function;
};

struct caller_name caller_name_of(const char *class_name);
/* Joins the two into a class name. Malloc'ed, or null. */
char *caller_text(const char *library, const char *function);
/* The same, as one of the profile's strings. */
MUST_CHECK struct error *caller_class(struct profile *profile, const char *library,
                                      const char *function, const char **class_name);

/* Creates `profile->native` unless it is there. */
MUST_CHECK struct error *profile_add_native(struct profile *profile);
/* Copies the PID, times and names of `profile` to `profile->native`. */
MUST_CHECK struct error *profile_describe_native(struct profile *profile);
