/* A file that may be a profile or a snapshot, gzipped or not; "-" is standard input. It is opened
 * once, because a pipe can be read only once. */
#pragma once

#include "options.h"

#include "memattach/heap/reader.h"
#include "memattach/profile/merge.h"

struct input {
    const char *path;
    gzFile file;
    bool is_snapshot;
    bool can_reopen;
};

/* `input` starts zeroed. Every error names the file. */
MUST_CHECK struct error *input_open(struct input *input, const char *path);
void input_close(struct input *input);
MUST_CHECK struct error *input_read_profiles(struct input *input, struct profile_list *profiles);
MUST_CHECK struct error *input_read_heap(struct input *input, bool strings, struct heap *heap);
/* Refuses the options that only profiles have a use for. */
MUST_CHECK struct error *input_check_snapshot_options(const struct options *options);
