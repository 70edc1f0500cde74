#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/run_loop.h"
#include "memattach/cli/targets.h"

#include "memattach/base/clock.h"
#include "memattach/render/render.h"

/* The output that gets a line for each request as it ends. */
struct request_log {
    struct output output;
    struct trace_requests batch;
    bool has_begun;
};

static void request_log_deinit(struct request_log *log)
{
    output_deinit(&log->output);
    vec_deinit(&log->batch);
}

static struct error *log_requests(struct request_log *log, struct trace *trace)
{
    trace_take_requests(trace, &log->batch);
    if (!log->batch.count)
        return NULL;
    TRY(render_requests(log->output.file, &log->batch, !log->has_begun, &log->output.report));
    log->has_begun = true;
    return output_flush(log->output.file, log->output.path);
}

static struct error *trace_until_done(struct run_loop *loop, struct request_log *log)
{
    while (run_loop_continues(loop)) {
        TRY(run_loop_step(loop));
        TRY(log_requests(log, loop->options->trace));
    }
    return NULL;
}

/* The options for writing the summary apart from the requests. */
static struct options summary_options(const struct options *options)
{
    struct options summary = {.output = options->summary ? options->summary : "/dev/stderr",
                              .report = options->report};
    summary.report.format = output_format_of(summary.output);
    return summary;
}

static struct error *write_summary_apart(const struct options *options)
{
    const struct trace_span *first = &options->trace->processes.items->span;
    struct options summary = summary_options(options);
    AUTO(output_deinit) struct output output = {0};
    TRY(output_open(&output, &summary, first->pid, first->started_at));
    TRY(render_trace(output.file, options->trace, &output.report));
    return output_commit(&output);
}

static struct error *conclude(const struct options *options, struct session *session,
                              struct request_log *log)
{
    AUTO(profile_release) struct profile *profile = NULL;
    TRY(session_profile(session, false, &profile));
    TRY(trace_conclude(options->trace, profile));
    TRY(log_requests(log, options->trace));

    /* Every line of JSON output is a request, so the summary has to go elsewhere. */
    enum report_format format = options->report.format;
    bool is_apart = options->summary || (options->requests && format == REPORT_JSON);
    if (!is_apart)
        TRY(render_trace(log->output.file, options->trace, &log->output.report));
    TRY(output_commit(&log->output));
    bool has_warnings_on_screen =
        is_apart ? !options->summary : !options->output && format == REPORT_TEXT;
    if (!has_warnings_on_screen)
        VEC_EACH (warning, &options->trace->notes->warnings)
            notice("warning: %s", warning->message);
    return is_apart ? write_summary_apart(options) : NULL;
}

static struct error *check_summary(const struct options *options)
{
    struct options summary = summary_options(options);
    if (!options->summary)
        return NULL;
    if (!options->requests)
        return error_of(ERROR_USAGE, "--summary needs --requests; to save only the totals, use -o");
    if (!(TEXT_OR_JSON & FORMAT_BIT(summary.report.format)))
        return error_of(ERROR_USAGE,
                        "--summary writes only text, or JSON if the name ends in .json");
    return output_check(&summary);
}

static struct error *run_trace(struct options *options, int *status)
{
    (void)status;
    AUTO(trace_release) struct trace *trace = NULL;
    AUTO(run_loop_deinit) struct run_loop loop = {0};
    AUTO(request_log_deinit) struct request_log log = {0};
    TRY(check_summary(options));
    TRY(targets_choose(options));
    TRY(trace_create(&trace, options->requests));
    trace->shows_secrets = options->strings;
    options->trace = trace;
    options->stack_rate = 0;
    /* A FIFO waits here for its reader, while Ctrl-C still ends us. */
    TRY(output_open(&log.output, options, options->pids.items[0], clock_wall()));
    progress_end(&log.output.progress); /* it is open all along, not slow */
    TRY(run_loop_init(&loop, options, (const int[]){SIGTSTP, 0}));
    TRY(run_loop_start(&loop, "Ctrl-C ends the trace"));
    if (options->requests && !output_is_a_file(options)) /* the requests themselves show progress */
        progress_end(&loop.progress);

    struct error *error = trace_until_done(&loop, &log);
    progress_end(&loop.progress);
    struct error *unrestored = session_finish(loop.session);
    if (!error)
        error = conclude(options, loop.session, &log);
    return run_loop_outcome(error, unrestored);
}

const struct command trace_command = {
    .name = "trace",
    .synopsis = "[-p PID] [OPTIONS]",
    .summary = "count and time GC, malloc, I/O and queries, in total or by request",
    .description = "Counts objects by type, GC runs and pauses, malloc calls, I/O calls, MySQL and "
                   "PostgreSQL queries by kind, libmemcached commands and resource usage. It never "
                   "records the text of a query or any data.",
    .examples =
        {
            {"memattach trace -p 4121 -d 30", "Show the totals for 30 seconds."},
            {"memattach trace -p 4100 -s --requests",
             "Log each request of a Puma cluster, then rank the endpoints by what they allocate "
             "and retain."},
            {"memattach trace -p 4121 --requests -f json --summary endpoints.json",
             "Print a line of JSON for each request, and save the summary."},
        },
    .formats = TEXT_OR_JSON,
    .run = run_trace,
};
