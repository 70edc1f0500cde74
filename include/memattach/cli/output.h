/* Where results go. A file appears whole or not at all, with mode 0600; standard output, devices
 * and FIFOs are written in place. */
#pragma once

#include "memattach/cli/options.h"
#include "memattach/cli/progress.h"

#include <limits.h>

struct output {
    FILE *file;
    char *path;                   /* with its patterns filled in */
    struct report_options report; /* those given to output_open(), with colour if it suits */
    struct progress progress;
    bool is_temporary; /* the file is in `folder`, and output_commit() gives it its `name` */
    int folder;
    char name[NAME_MAX + 1], temporary_name[32];
};

/* Checks that -o can be written, and leaves no file behind. main() calls it. */
MUST_CHECK struct error *output_check(const struct options *options);

/* Opens what -o names, or standard output. %p becomes `pid`, and %t the time `when` (seconds since
 * 1970); a name with %t never replaces a file. `output` starts zeroed. */
MUST_CHECK struct error *output_open(struct output *output, const struct options *options, int pid,
                                     double when);
/* Opens a new file for a name with the same patterns. Refuses one that exists. */
MUST_CHECK struct error *output_create(struct output *output, const char *pattern, int pid,
                                       double when);
/* Opens a file that will take the place of any of that name, even a link or a FIFO. */
MUST_CHECK struct error *output_replace(struct output *output, const char *pattern);
/* Reports any failed write, so single writes need no check. */
MUST_CHECK struct error *output_commit(struct output *output);
/* For AUTO(). Discards what was not committed. */
void output_deinit(struct output *output);

/* Renders the profile where the options say. With %p in the name, each process of a sum gets a file
 * of its own. Warnings also go to standard error, unless the format is text on standard output. */
MUST_CHECK struct error *output_profile(const struct options *options,
                                        const struct profile *profile);

MUST_CHECK struct error *output_flush(FILE *file, const char *name);
/* Whether -o names a plain file, so that writing cannot block on a terminal or a reader. */
bool output_is_a_file(const struct options *options);
/* Whether the file is a terminal, and the user has not asked for plain text. */
bool output_has_colour(FILE *file);
enum report_format output_format_of(const char *name);
