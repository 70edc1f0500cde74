#include "memattach/cli/view.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "terminal.h"

#include "memattach/base/clock.h"
#include "memattach/render/render.h"

#define REFRESH_SECONDS 1.0
#define FIRST_REFRESH_SECONDS 0.2 /* a rate needs some time */
/* Work that grows with the target is followed by a rest of this many times its duration. */
#define REST_FACTOR 20
#define KEYS_AT_A_TIME 64

static void show_notice(void *context, const char *text)
{
    struct view *view = context;
    dashboard_notify(view->dashboard, "%s", text);
    view->stale = true;
}

struct error *view_open(struct view *view, struct run_loop *loop)
{
    const struct options *options = loop->options;
    *view = (struct view){.loop = loop, .options = options->report};
    if (!options->top_given) /* the table scrolls */
        view->options.top = 0;
    /* The reports of intervals may need the screen themselves. */
    if ((options->interval > 0 && !output_is_a_file(options)) || !terminal_open())
        return NULL;
    struct error *error = dashboard_create(&view->dashboard, &view->options);
    if (error)
        terminal_close(-1);
    else
        notice_hold(show_notice, view);
    return error;
}

void view_close(struct view *view)
{
    if (!view->dashboard)
        return;
    sigset_t cancelling;
    sigemptyset(&cancelling);
    sigaddset(&cancelling, SIGINT);
    sigaddset(&cancelling, SIGTERM);
    sigaddset(&cancelling, SIGHUP);
    AUTO_CLOSE int cancel = signalfd(-1, &cancelling, SFD_CLOEXEC);
    terminal_close(cancel);
    notice_hold(NULL, NULL);
    dashboard_release(&view->dashboard);
}

static void measure_buffers(struct view *view)
{
    double start = clock_now();
    if (start < view->next_measure)
        return;
    for (size_t i = 0; i < session_count(view->loop->session); i++)
        attachment_measure_buffers(session_attachment(view->loop->session, i));
    view->next_measure = start + (clock_now() - start) * REST_FACTOR;
}

static struct error *refresh_figures(struct view *view)
{
    struct session *session = view->loop->session;
    struct profile *profile = NULL;
    if (clock_now() < view->next_refresh || dashboard_is_paused(view->dashboard) ||
        !session_count(session))
        return NULL;
    bool needs_stacks = view->options.focus || view->options.ignore;
    if (!needs_stacks)
        measure_buffers(view);
    double start = clock_now();
    struct error *error = needs_stacks ? session_profile(session, false, &profile)
                                       : session_glance(session, &profile);
    if (error) {
        profile_release(&profile);
        return error;
    }
    TRY(dashboard_feed(view->dashboard, profile, start - view->loop->started));
    double wait = MAX(REFRESH_SECONDS, (clock_now() - start) * REST_FACTOR / 2);
    /* On whole seconds from the attach, so that the clock on the screen does not drift. */
    view->next_refresh = view->loop->started + (double)(long)(start + wait - view->loop->started);
    view->stale = true;
    return NULL;
}

static struct error *open_stacks(struct view *view)
{
    AUTO(profile_release) struct profile *profile = NULL;
    TRY(session_profile(view->loop->session, false, &profile));
    struct profile *given = profile;
    profile = NULL;
    return dashboard_open_stacks(view->dashboard, given);
}

static struct error *save(struct view *view)
{
    const char *name = dashboard_file_name(view->dashboard);
    AUTO(profile_release) struct profile *whole = NULL;
    AUTO(output_deinit) struct output output = {0};
    struct report_options report = view->loop->options->report;
    report.format = output_format_of(name);
    TRY(session_profile(view->loop->session, false, &whole));
    const struct profile *profile = dashboard_subject(view->dashboard, whole);
    TRY(output_create(&output, name, profile->pid, clock_wall()));
    TRY(render_profile(output.file, profile, &report));
    TRY(output_commit(&output));
    dashboard_notify(view->dashboard, "Saved %s", output.path);
    return NULL;
}

static struct error *handle_keys(struct view *view, bool *quit)
{
    for (int i = 0, key; i < KEYS_AT_A_TIME && !*quit && (key = terminal_key()) >= 0; i++) {
        enum action action = ACTION_NOTHING;
        if (key)
            TRY(dashboard_press(view->dashboard, key, &action));
        *quit = action == ACTION_FINISH;
        view->stale = true;
        struct error *error = action == ACTION_SAVE     ? save(view)
                              : action == ACTION_STACKS ? open_stacks(view)
                                                        : NULL;
        if (error)
            dashboard_notify(view->dashboard, "%s", error->message);
        error_destroy(error);
    }
    return NULL;
}

static struct error *draw(struct view *view)
{
    if (!terminal_is_ready() || !view->stale)
        return NULL;
    AUTO(canvas_deinit) struct canvas canvas = terminal_canvas();
    TRY(dashboard_draw(view->dashboard, &canvas));
    terminal_paint(&canvas);
    view->stale = false;
    return NULL;
}

static void stop(struct view *view)
{
    if (view->dashboard) {
        terminal_suspend();
        notice_hold(NULL, NULL);
    }
    (void)raise(SIGSTOP);
}

struct error *view_wait(struct view *view, bool *quit)
{
    uint32_t signal = run_loop_wait(view->loop, view->dashboard ? terminal_input() : -1).ssi_signo;
    if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU)
        stop(view);
    else if (signal && signal != SIGWINCH && signal != SIGCONT)
        *quit = true;
    if (!view->dashboard || *quit || clock_now() < view->loop->started + FIRST_REFRESH_SECONDS)
        return NULL;
    if (signal == SIGCONT)
        terminal_resume();
    bool shown = terminal_keep(&view->stale);
    notice_hold(shown ? show_notice : NULL, view);
    if (!shown)
        return NULL;
    TRY(refresh_figures(view));
    TRY(handle_keys(view, quit));
    return *quit ? NULL : draw(view);
}
