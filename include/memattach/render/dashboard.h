/* The live view: profiles and keys in, screenfuls out. It knows nothing of terminals or processes.
 */
#pragma once

#include "memattach/render/canvas.h"
#include "memattach/report/options.h"

struct dashboard;

/* Other keys are the bytes that they send. */
enum press {
    PRESS_ESCAPE = 27,
    PRESS_UP = 256,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_BACK_TAB,
    PRESS_BACKSPACE,
};

/* What the caller must do after a key. */
enum action {
    ACTION_NOTHING,
    ACTION_FINISH,
    ACTION_STACKS, /* call dashboard_open_stacks() */
    ACTION_SAVE,   /* to dashboard_file_name() */
};

struct legend {
    const char *term, *meaning;
};

/* The keys, an empty term, and the words on the screen. It ends with a null term. */
extern const struct legend dashboard_legends[];

/* The options give the first order and grouping, and must outlive it. `top` limits the rows. */
MUST_CHECK struct error *dashboard_create(struct dashboard **dashboard,
                                          const struct report_options *options);
/* For AUTO(). */
void dashboard_release(struct dashboard **pointer);

/* Each takes over the profile, also on an error. `seconds` count from the attach. Only --focus and
 * --ignore need more of a stack than the application's line in the profiles that are fed. */
MUST_CHECK struct error *dashboard_feed(struct dashboard *dashboard, struct profile *profile,
                                        double seconds);
MUST_CHECK struct error *dashboard_open_stacks(struct dashboard *dashboard, struct profile *whole);

MUST_CHECK struct error *dashboard_press(struct dashboard *dashboard, int key, enum action *action);
/* A message for the last line, until the next key. */
void dashboard_notify(struct dashboard *dashboard, const char *format, ...) PRINTF_LIKE(2, 3);
MUST_CHECK struct error *dashboard_draw(struct dashboard *dashboard, struct canvas *canvas);

/* A paused view needs no profiles. */
bool dashboard_is_paused(const struct dashboard *dashboard);
const char *dashboard_file_name(const struct dashboard *dashboard);
/* The process of `profile` that the view shows, or else all of it. */
const struct profile *dashboard_subject(const struct dashboard *dashboard,
                                        const struct profile *profile);
