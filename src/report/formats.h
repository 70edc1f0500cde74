/* The writers behind report_write(), one file each. */
#pragma once

#include "memattach/report/caveats.h"

/* A profile as the options select it. */
struct view {
    const struct profile *profile;
    const struct report_options *options;
    struct selection selection;
    struct selection native; /* empty if the profile has no blocks from malloc */
    struct caveats caveats;
};

/* `view` starts zeroed, and needs view_deinit() also after an error. */
MUST_CHECK struct error *view_init(struct view *view, const struct profile *profile,
                                   const struct report_options *options);
void view_deinit(struct view *view);

MUST_CHECK struct error *write_text(FILE *file, const struct view *view);
MUST_CHECK struct error *write_pprof(FILE *file, const struct view *view);
MUST_CHECK struct error *write_collapsed(FILE *file, const struct view *view);
MUST_CHECK struct error *write_speedscope(FILE *file, const struct view *view);
