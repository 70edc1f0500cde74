/* Writes pprof's format piece by piece, so that one file can hold the samples of many profiles. */
#pragma once

#include "memattach/analysis/rows.h"

#include <stdio.h>

struct pprof;

struct pprof_header {
    double time; /* at which the objects were in use, in seconds since 1970 */
    uint32_t sample_rate;
    enum rows_order order; /* picks the default sample type */
    enum rows_grouping by;
    bool has_native;
};

struct pprof_samples {
    const struct profile *profile; /* which the paths point into */
    const struct selected_path *paths;
    size_t count;
    int pid; /* for a label; 0 for none */
    bool is_native, omits_class;
};

/* `*begun` needs pprof_release() also after an error. Failed writes are left in the stream's error
 * flag. */
MUST_CHECK struct error *pprof_begin(struct pprof **begun, FILE *file, struct pprof_header header);
MUST_CHECK struct error *pprof_add_comment(struct pprof *encoder, const char *format, ...)
    PRINTF_LIKE(2, 3);
MUST_CHECK struct error *pprof_add_samples(struct pprof *encoder, struct pprof_samples samples);
void pprof_finish(struct pprof *encoder);
/* For AUTO(). */
void pprof_release(struct pprof **released);
