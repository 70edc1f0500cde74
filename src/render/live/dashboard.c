#include "memattach/base/text.h"
#include "state.h"

#include <string.h>

#define LINES_FOR_FOOTER 3

struct error *dashboard_create(struct dashboard **dashboard, const struct report_options *options)
{
    *dashboard = calloc(1, sizeof(**dashboard));
    if (!*dashboard)
        return error_no_memory();
    (*dashboard)->options = options;
    /* Stacks take many lines each, so they are shown only when a site is opened. */
    (*dashboard)->by = options->by >= ROWS_BY_STACK ? ROWS_BY_SITE : options->by;
    (*dashboard)->order = options->sort == ROWS_MOST_LIVE    ? ORDER_LIVE
                          : order_is_of_bytes(options->sort) ? ORDER_BYTES
                                                             : ORDER_ALLOCATED;
    strcpy((*dashboard)->file_name, "memattach-%p-%t.json");
    return NULL;
}

void dashboard_release(struct dashboard **pointer)
{
    struct dashboard *dashboard = *pointer;
    if (!dashboard)
        return;
    history_deinit(&dashboard->history);
    history_deinit(&dashboard->native_history);
    sheet_deinit(&dashboard->sheet);
    sheet_deinit(&dashboard->opened);
    caveats_deinit(&dashboard->caveats);
    vec_deinit(&dashboard->lines);
    vec_deinit(&dashboard->stacks);
    vec_deinit(&dashboard->followed);
    profile_release(&dashboard->profile);
    profile_release(&dashboard->whole);
    free(dashboard->context);
    free(dashboard);
    *pointer = NULL;
}

static struct error *remember(struct dashboard *dashboard, struct identity identity,
                              const struct profile *profile)
{
    const struct report_options *options = dashboard->options;
    const struct profile *parts[] = {profile, profile->native};
    for (size_t i = 0; i < COUNT_OF(parts) && parts[i]; i++) {
        AUTO(selection_deinit) struct selection selection = {0};
        TRY(selection_init(&selection, parts[i], options->focus, options->ignore));
        TRY(history_add(i ? &dashboard->native_history : &dashboard->history, identity, profile,
                        &selection, dashboard->seconds));
    }
    return NULL;
}

struct error *dashboard_feed(struct dashboard *dashboard, struct profile *profile, double seconds)
{
    AUTO(profile_release) struct profile *spare = profile;
    dashboard->seconds = seconds;
    TRY(remember(dashboard, (struct identity){0}, profile));
    VEC_EACH (process, &profile->processes)
        TRY(remember(dashboard, identity_of(*process), *process));
    spare = dashboard->profile;
    dashboard->profile = profile;
    return lines_update(dashboard);
}

const struct profile *dashboard_subject(const struct dashboard *dashboard,
                                        const struct profile *profile)
{
    VEC_EACH (process, &profile->processes)
        if (dashboard->subject.pid && identity_equals(identity_of(*process), dashboard->subject))
            return *process;
    return profile;
}

size_t subject_index(const struct dashboard *dashboard)
{
    const struct profile *sum = dashboard->profile, *subject = dashboard_subject(dashboard, sum);
    for (size_t i = 0; i < sum->processes.count; i++)
        if (sum->processes.items[i] == subject)
            return i + 1;
    return 0;
}

const struct track *subject_track(const struct dashboard *dashboard)
{
    return history_find(dashboard->native ? &dashboard->native_history : &dashboard->history,
                        dashboard->subject);
}

void scroller_fit(struct scroller *scroller, size_t count, int visible)
{
    scroller->count = count;
    scroller->visible = (size_t)MAX(visible, 1);
    scroller->cursor = MIN(scroller->cursor, MAX(count, 1) - 1);
    scroller->first = MIN(scroller->first, scroller->cursor);
    scroller->first = MIN(scroller->first, EXCESS(count, scroller->visible));
    if (scroller->cursor >= scroller->first + scroller->visible)
        scroller->first = scroller->cursor + 1 - scroller->visible;
}

bool dashboard_is_paused(const struct dashboard *dashboard)
{
    return dashboard->paused && dashboard->profile;
}

const char *dashboard_file_name(const struct dashboard *dashboard)
{
    return dashboard->file_name;
}

void dashboard_notify(struct dashboard *dashboard, const char *format, ...)
{
    PRINT_ARGUMENTS(dashboard->message, format);
}

/* Draws as many hints as fit. Each is a key, a space and what it does. */
static void draw_hints(const struct dashboard *dashboard, struct canvas *canvas, int y)
{
    static const char *const hints[][13] = {
        [PANE_ROWS] = {"q finish", "? help", "f focus", "n malloc", "s sort", "g group", "/ filter",
                       "Enter stacks", "c requests", "w workers", "p pause", "o save"},
        [PANE_STACKS] = {"q finish", "? help", "Esc back", "f all frames", "s sort",
                         "Enter refresh"},
        [PANE_WORKERS] = {"q finish", "? help", "Esc back", "Enter show"},
        [PANE_HELP] = {"Esc back", "Up/Down scroll"},
    };
    bool is_sum = dashboard->profile && dashboard->profile->processes.count;
    bool has_native = dashboard->profile && dashboard->profile->native;
    bool has_contexts = dashboard->profile && dashboard->profile->contexts.count;
    bool lists_contexts = dashboard->by == ROWS_BY_CONTEXT;
    int x = 0;
    for (const char *const *hint = hints[dashboard->pane]; *hint; hint++) {
        int key = (int)strcspn(*hint, " ");
        if ((**hint == 'c' && (!has_contexts || lists_contexts)) ||
            (**hint == 'f' && dashboard->pane == PANE_ROWS && !lists_contexts))
            continue;
        if ((**hint == 'w' && !is_sum) || (**hint == 'n' && !has_native) ||
            x + (int)strlen(*hint) > canvas->width)
            continue;
        x = canvas_put(canvas, y, x, key, INK_STRONG, "%.*s", key, *hint);
        x = canvas_put(canvas, y, x, canvas->width, INK_FAINT, "%s",
                       **hint == 'n' && dashboard->native ? " objects" : *hint + key) +
            2;
    }
}

static void draw_footer(const struct dashboard *dashboard, struct canvas *canvas)
{
    int y = canvas->height - 1, width = canvas->width;
    bool filtering = dashboard->prompt == PROMPT_FILTER;
    if (dashboard->prompt) {
        int x = canvas_put(canvas, y, 0, width, INK_STRONG, filtering ? "Filter: " : "Save as: ");
        x = canvas_put(canvas, y, x, width - x - 1, INK_PLAIN, "%s",
                       filtering ? dashboard->filter : dashboard->file_name);
        canvas_put(canvas, y, x, 1, INK_CURSOR, " ");
        const char *hint = "Enter accepts, Esc cancels";
        if (x + 2 + (int)strlen(hint) < width)
            canvas_put_right(canvas, y, 0, width, INK_FAINT, hint);
    } else if (*dashboard->message) {
        canvas_put(canvas, y, 0, width, INK_WARNING, "%s", dashboard->message);
    } else {
        draw_hints(dashboard, canvas, y);
    }
}

struct error *dashboard_draw(struct dashboard *dashboard, struct canvas *canvas)
{
    static void (*const panes[])(struct dashboard *, struct canvas *, int) = {
        [PANE_ROWS] = draw_rows,
        [PANE_STACKS] = draw_stacks,
        [PANE_WORKERS] = draw_workers,
        [PANE_HELP] = draw_help,
    };
    bool has_footer = canvas->height >= LINES_FOR_FOOTER || dashboard->prompt;
    canvas->height -= has_footer;
    if (dashboard->profile)
        panes[dashboard->pane](dashboard, canvas, draw_header(dashboard, canvas));
    canvas->height += has_footer;
    if (has_footer)
        draw_footer(dashboard, canvas);
    struct error *error = canvas->error;
    canvas->error = NULL;
    return error;
}
