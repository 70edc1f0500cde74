/* What a reader must be told beside the numbers, in the same words in every format. */
#pragma once

#include "memattach/report/report.h"

struct caveat {
    bool is_warning; /* else it only explains the numbers */
    char *text;      /* UTF-8, but it may hold control characters */
};

struct caveats VEC(struct caveat);

/* Warnings come first. `caveats` starts zeroed, and needs caveats_deinit() also after an error. */
MUST_CHECK struct error *caveats_init(struct caveats *caveats, const struct selection *selection,
                                      const struct report_options *options);
void caveats_deinit(struct caveats *caveats);

/* What "live bytes" covers in this profile. */
const char *caveat_about_bytes(const struct profile *profile);
