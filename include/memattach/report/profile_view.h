/* A profile as the options select it, and the words for it that are the same in every format. */
#pragma once

#include "memattach/report/memory_view.h"
#include "memattach/report/options.h"

/* These stand at the root of a flame graph. */
#define NATIVE_FRAME "(malloc)"
#define CUT_FRAME "(outer frames cut)"
#define DROPPED_FRAME "(events were dropped: live counts are uncertain)"

/* What a reader must be told beside the numbers. */
struct caveat {
    bool is_warning; /* else it only explains the numbers */
    char *text;      /* UTF-8, but it may hold control characters */
};

struct caveats VEC(struct caveat);

struct profile_view {
    const struct profile *profile;
    const struct report_options *options;
    struct selection selection;
    struct selection native; /* empty if the profile has no malloc blocks */
    struct caveats caveats;
};

/* Each starts zeroed, and needs its deinit also after an error. Warnings come first. */
MUST_CHECK struct error *profile_view_init(struct profile_view *view, const struct profile *profile,
                                           const struct report_options *options);
void profile_view_deinit(struct profile_view *view);
MUST_CHECK struct error *caveats_init(struct caveats *caveats, const struct selection *selection,
                                      const struct report_options *options);
void caveats_deinit(struct caveats *caveats);

/* What bytes cover in this profile. */
const char *caveat_about_bytes(const struct profile *profile);

/* The names of the boxes in a flame graph. Each is malloc'ed, or null without memory. */
char *title_of_frame(const struct profile *profile, const struct profile_frame *frame);
char *title_of_site(const struct profile *profile, const struct profile_site *site);
