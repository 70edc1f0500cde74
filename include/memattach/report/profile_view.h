/* A profile as the options select it, and the words for it that are the same in every format. */
#pragma once

#include "memattach/analysis/comparison.h"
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

/* Two of them, for `diff`. */
struct diff_view {
    struct profile_view before, after;
    struct comparison comparison;
};

/* Each starts zeroed, and needs its deinit also after an error. Warnings come first. */
MUST_CHECK struct error *profile_view_init(struct profile_view *view, const struct profile *profile,
                                           const struct report_options *options);
void profile_view_deinit(struct profile_view *view);
/* The last two are for comparison_init(). */
MUST_CHECK struct error *diff_view_init(struct diff_view *view, const struct profile *before,
                                        const struct profile *after,
                                        const struct report_options *options, bool uses_contexts,
                                        double most_increase);
void diff_view_deinit(struct diff_view *view);
MUST_CHECK struct error *caveats_init(struct caveats *caveats, const struct selection *selection,
                                      const struct report_options *options);
void caveats_deinit(struct caveats *caveats);

/* What bytes cover in this profile. */
const char *caveat_about_bytes(const struct profile *profile);

/* The frames that an exported stack shows: indexes in the profile, innermost first. */
struct shown_stack {
    struct VEC(uint32_t) frames;
    bool is_cut;
    bool needs_site;  /* no frame is shown, so the site stands for them */
    const char *root; /* a name to put outermost, or null */
};

/* `--by context` puts the request or job at the root, and `--by app` leaves only the application's
 * frames. `shown` starts zeroed, may be filled again, and needs shown_stack_deinit(). */
MUST_CHECK struct error *shown_stack_fill(struct shown_stack *shown, const struct profile *profile,
                                          const struct selected_path *path, enum rows_grouping by);
void shown_stack_deinit(struct shown_stack *shown);

/* The names of the boxes in a flame graph. Each is malloc'ed, or null without memory. */
char *title_of_frame(const struct profile *profile, const struct profile_frame *frame);
char *title_of_site(const struct profile *profile, const struct profile_site *site);
