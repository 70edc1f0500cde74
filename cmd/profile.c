#include "command.h"
#include "notice.h"
#include "targets.h"
#include "view.h"
#include "watch.h"

static void announce(const struct watch *watch)
{
    const struct attachment *first = session_attachment(watch->session, 0);
    size_t count = session_count(watch->session);
    const char *ending = watch->options->duration > 0 ? "" : "; Ctrl-C ends the profile";
    if (count == 1)
        notice("attached to process %d (Ruby %s)%s", first->process.pid, first->plan.ruby.version,
               ending);
    else
        notice("attached to %zu processes%s", count, ending);
}

static struct error *watch_until_done(struct watch *watch)
{
    AUTO(view_close) struct view view = {0};
    view_open(&view, watch->options, watch->session);
    for (bool over = false, quit = false; watch->active && !over && !quit;) {
        uint32_t signal = watch_wait(watch, view_input(&view)).ssi_signo;
        if (signal == SIGTSTP) {
            view_close(&view);
            (void)raise(SIGSTOP);
            view_open(&view, watch->options, watch->session);
        } else if (signal && signal != SIGWINCH) {
            break;
        }
        TRY(watch_advance(watch, &over));
        TRY(view_update(&view, signal == SIGWINCH, &quit));
    }
    return NULL;
}

static struct error *run_profile(const struct options *options, int *status)
{
    (void)status;
    AUTO(vec_deinit) struct pid_list pids = {0};
    AUTO(watch_deinit) struct watch watch = {0};
    TRY(targets_choose(options, &pids));
    TRY(watch_init(&watch, options, (const int[]){SIGWINCH, SIGTSTP, 0}));
    TRY(session_attach(watch.session, pids.items, pids.count));
    announce(&watch);
    watch_start_clock(&watch);

    struct error *error = watch_until_done(&watch);
    struct error *at_end = watch_conclude(&watch);
    if (error && at_end)
        notice_error(error);
    return at_end ? at_end : error_suffix(error, ". The target is restored");
}

const struct command profile_command = {
    .name = DEFAULT_COMMAND,
    .synopsis = "[-p PID] [OPTIONS]",
    .summary = "count what a running Ruby allocates, and what survives",
    .description = "Attaches, counts every object that is allocated and freed, restores the "
                   "process and writes a report. A terminal shows a live table meanwhile. This is "
                   "the default command.",
    .examples =
        {
            {"memattach -p 4121", "Watch until q or Ctrl-C, then report."},
            {"memattach -p 4121 -d 15 --sort live", "What survives of 15 seconds."},
            {"memattach -p 4100 -s -d 1m -o web.json", "A Puma master and its workers, saved."},
            {"memattach -p 4121 --interval 60 -o '%p-%t.pb.gz'", "A pprof profile each minute."},
        },
    .formats = EVERY_FORMAT,
    .run = run_profile,
};
