#include "memattach/cli/command.h"
#include "memattach/cli/interruption.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/run_loop.h"
#include "memattach/cli/targets.h"

#include "memattach/base/clock.h"
#include "memattach/render/render.h"
#include "memattach/rss/measure.h"
#include "memattach/session/session.h"
#include "memattach/snapshot/snapshot.h"

#include <string.h>

#define OUTPUT_BUFFER_BYTES (1 << 18)

static struct error *check_interruption(int pid)
{
    return is_interrupted() ? error_new("the snapshot of process %d was interrupted", pid) : NULL;
}

static struct error *write_page(FILE *file, const struct heap *heap, int pid)
{
    AUTO(inventory_deinit) struct inventory inventory = {0};
    char name[48];
    (void)snprintf(name, sizeof(name), "Snapshot of PID %d", pid);
    TRY_SLOW("analysing the heap", inventory_init(&inventory, heap));
    return render_snapshot(file, &inventory, name, &(struct report_options){.format = REPORT_HTML});
}

static struct error *write_snapshot(const struct options *options, const struct process *process,
                                    struct attachment *attachment)
{
    static char buffer[OUTPUT_BUFFER_BYTES];
    AUTO(output_deinit) struct output output = {0};
    struct memory_parts memory;
    struct snapshot_options how = {.strings = options->strings,
                                   .allow_seccomp = options->allow_seccomp,
                                   .keep_going = is_not_interrupted,
                                   .memory = &memory};
    AUTO(heap_deinit) struct heap heap = {0};
    struct snapshot_result result;
    bool as_page = options->report.format == REPORT_HTML;
    int pid = process->pid;
    TRY(output_open(&output, options, pid, clock_wall()));
    (void)setvbuf(output.file, buffer, _IOFBF, sizeof(buffer));
    interruption_watch_output(fileno(output.file));
    PROGRESS(progress, "taking a snapshot of process %d", pid);
    progress_follow(&progress, fileno(output.file));
    rss_measure(process, RSS_MEASURE_SECONDS, &memory);
    struct error *error = as_page ? capture_heap(process, attachment, &how, &heap, &result)
                                  : snapshot_take(process, attachment, &how, output.file, &result);
    progress_end(&progress);
    if (!error && as_page)
        error = write_page(output.file, &heap, pid);
    interruption_watch_output(-1);
    TRY(error);
    TRY(check_interruption(pid));
    TRY(output_commit(&output));

    notice("took a snapshot of process %d: %s objects, %s. The longest pause was %.1f ms", pid,
           figure_count(result.objects).text, figure_bytes(result.bytes).text,
           result.pause_seconds * 1e3);
    notice_snapshot_sites(&result);
    if (options->gc)
        notice("--gc was not needed, and no GC was forced: a snapshot never includes garbage");
    struct gap_warnings gaps = gaps_describe(&result.gaps, "the snapshot");
    VEC_EACH (gap, &gaps)
        notice("warning: %s", gap->message);
    return NULL;
}

static struct error *write_at_once(const struct options *options, int pid)
{
    AUTO(process_close) struct process process = {0};
    TRY(process_open(&process, pid));
    return write_snapshot(options, &process, NULL);
}

static struct error *write_after_profile(const struct options *given, int pid)
{
    struct options options = *given;
    options.pids = (struct pid_list){&pid, 1, 1};
    AUTO(run_loop_deinit) struct run_loop loop = {0};
    TRY(check_interruption(pid));
    TRY(run_loop_init(&loop, &options, (const int[]){0}));
    struct error *error = profile_before_snapshot(&loop);
    /* Only the signal handler can end a stalled write. */
    sigprocmask(SIG_SETMASK, &loop.original_mask, NULL);
    TRY(error);
    struct attachment *attachment = session_attachment(loop.session, 0);
    error = write_snapshot(&options, attachment_process(attachment), attachment);
    error_keep_first(&error, session_finish(loop.session));
    return error;
}

static struct error *run_heap(struct options *options, int *status)
{
    if (!options->output && isatty(STDOUT_FILENO))
        return error_of(ERROR_USAGE, "a snapshot is too large for a terminal. Name a file with -o");
    if (options->pids.count > 1 && !(options->output && strstr(options->output, "%p")))
        return error_of(ERROR_USAGE, "each process needs a file of its own. Put %%p in the name "
                                     "given to -o");
    TRY(targets_choose(options));
    options->stack_rate = 0;
    interruption_catch();
    VEC_EACH (pid, &options->pids)
        command_fail(status, options->duration > 0 ? write_after_profile(options, *pid)
                                                   : write_at_once(options, *pid));
    return NULL;
}

const struct command heap_command = {
    .name = "heap",
    .synopsis = "[-p PID] -o FILE",
    .summary = "take a snapshot of every live object",
    .description = "Forks the process and walks the heap of the copy, so the process pauses only "
                   "for the fork. The file is in the JSON-lines format of ObjectSpace.dump_all, "
                   "with names added for references. Garbage is always left out. With --duration, "
                   "it profiles first, and objects allocated in that time get their file and line. "
                   "If another memattach is profiling the process, that one supplies them.",
    .examples =
        {
            {"memattach heap -p 4121 -o heap.json", "Save every live object of process 4121."},
            {"memattach heap -p 4121 | gzip > heap.json.gz", "The same, compressed."},
            {"memattach heap -p 4121 -d 1m -o heap.json",
             "Record allocation sites for a minute first."},
            {"memattach heap -p 4121 -o heap.html", "Write a page to explore in a browser."},
        },
    .formats = FORMAT_BIT(REPORT_JSON) | FORMAT_BIT(REPORT_HTML),
    .run = run_heap,
};
