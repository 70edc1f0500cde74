/* A file that may be a profile, a snapshot, a leak verdict or an incident, gzipped or not; "-" is
 * standard input. It is opened once, because a pipe can be read only once. */
#pragma once

#include "memattach/cli/options.h"

#include "memattach/model/heap_reader.h"
#include "memattach/model/incident.h"
#include "memattach/model/merge.h"

struct input {
    const char *path;
    gzFile file;
    int fd; /* the file's own */
    bool is_snapshot, is_verdict, is_incident;
    size_t size; /* 0 for a pipe */
};

/* `input` starts zeroed. Every error names the file. */
MUST_CHECK struct error *input_open(struct input *input, const char *path);
void input_close(struct input *input);
/* Without `strings`, their commands are masked, whatever the release that saved them did. */
MUST_CHECK struct error *input_read_profiles(struct input *input, bool strings,
                                             struct profile_list *profiles);
MUST_CHECK struct error *input_read_heap(struct input *input, bool strings, struct heap *heap);
MUST_CHECK struct error *input_read_verdict(struct input *input, struct verdict *verdict);
MUST_CHECK struct error *input_read_incident(struct input *input, struct incident *incident);
/* Refuses the options that only profiles have a use for. */
MUST_CHECK struct error *input_check_snapshot_options(const struct options *options);
