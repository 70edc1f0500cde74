#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/run_loop.h"
#include "memattach/cli/targets.h"
#include "memattach/cli/view.h"

static struct error *profile_until_done(struct run_loop *loop, struct view *view)
{
    TRY(view_open(view, loop));
    while (run_loop_continues(loop)) {
        TRY(view_wait(view, &loop->is_ending));
        TRY(run_loop_advance(loop));
    }
    return NULL;
}

static struct error *run_profile(struct options *options, int *status)
{
    (void)status;
    AUTO(run_loop_deinit) struct run_loop loop = {0};
    TRY(targets_choose(options));
    TRY(run_loop_init(&loop, options, (const int[]){VIEW_SIGNALS, 0}));
    TRY(run_loop_start(&loop, "Ctrl-C ends the profile"));

    struct view view = {0};
    struct error *error = profile_until_done(&loop, &view);
    struct error *unrestored = run_loop_restore(&loop);
    if (!output_is_a_file(options)) /* a file need not wait for the terminal */
        view_close(&view);
    struct error *at_end = run_loop_report(&loop, unrestored);
    view_close(&view);
    if (error && at_end)
        notice_error(error);
    return at_end ? at_end : error_suffix(error, ". The process has been restored");
}

const struct command profile_command = {
    .name = DEFAULT_COMMAND,
    .synopsis = "[-p PID] [OPTIONS]",
    .summary = "count what a running Ruby allocates, and what survives",
    .description = "Attaches to the process, counts every object that it allocates and frees, "
                   "detaches and writes a report. On a terminal it shows a live view meanwhile; "
                   "press `?` for its keys. This is the default command.",
    .examples =
        {
            {"memattach -p 4121", "Profile until you press q or Ctrl-C."},
            {"memattach -p 4121 -d 15 --sort live",
             "Profile for 15 seconds, and rank by the objects still alive."},
            {"memattach -p 4100 -s -d 1m -o web.json",
             "Profile a Puma master and its workers, and save the result."},
            {"memattach -p 4121 --interval 60 -o '%p-%t.pb.gz'",
             "Write a pprof profile every minute."},
        },
    .formats = EVERY_FORMAT,
    .run = run_profile,
};
