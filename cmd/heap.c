#include "command.h"
#include "notice.h"
#include "output.h"
#include "targets.h"

#include "memattach/base/clock.h"
#include "memattach/session/snapshot.h"

#include <string.h>

#define OUTPUT_BUFFER_BYTES (1 << 18)

static volatile sig_atomic_t interrupted;

static void interrupt(int signal)
{
    interrupted = signal;
}

static bool keep_going(void *context)
{
    (void)context;
    return !interrupted;
}

/* Dying would be harmless, but would leave the copy's zombie. A write to a stalled pipe must end
 * too, so it is not restarted. */
static void catch_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        sigaction(signals[i], &(struct sigaction){.sa_handler = interrupt}, &before);
        if (signals[i] == SIGHUP && before.sa_handler == SIG_IGN) /* as under nohup */
            sigaction(SIGHUP, &before, NULL);
    }
}

static void warn(uint64_t count, const char *what)
{
    if (count)
        notice("warning: the snapshot lacks %s of %lu of its objects: asking for that crashed, in "
               "the forked copy only",
               what, count);
}

static struct error *write_snapshot(const struct options *options, int pid)
{
    static char buffer[OUTPUT_BUFFER_BYTES];
    AUTO(process_close) struct process process = {0};
    AUTO(output_deinit) struct output output = {0};
    struct snapshot_options how = {options->strings, options->allow_seccomp, keep_going, NULL};
    struct snapshot_result result;
    TRY(process_open(&process, pid));
    TRY(output_open(&output, options->output, pid, clock_wall()));
    (void)setvbuf(output.file, buffer, _IOFBF, sizeof(buffer));
    TRY(snapshot_take(&process, NULL, &how, output.file, &result));
    TRY(output_commit(&output));

    notice("took a snapshot of process %d: %lu objects, %.1f MB. The longest pause was %.1f ms",
           pid, result.objects, (double)result.bytes / 1e6, result.pause_seconds * 1e3);
    warn(result.unsized, "the size");
    warn(result.unread, "some references");
    warn(result.unlabelled, "names for the references");
    return NULL;
}

static struct error *run_heap(const struct options *options, int *status)
{
    AUTO(vec_deinit) struct pid_list pids = {0};
    if (!options->output && isatty(STDOUT_FILENO))
        return error_of(ERROR_USAGE, "a snapshot is too long for a terminal. Name a file with -o");
    if (options->pids.count > 1 && !(options->output && strstr(options->output, "%p")))
        return error_of(ERROR_USAGE, "each process needs a file of its own. Put %%p in the name "
                                     "given to -o");
    TRY(targets_choose(options, &pids));
    catch_signals();
    for (size_t i = 0; i < pids.count; i++) {
        struct error *error = write_snapshot(options, pids.items[i]);
        *status = error ? STATUS_FAILED : *status;
        notice_error(error);
    }
    return NULL;
}

const struct command heap_command = {
    .name = "heap",
    .synopsis = "[-p PID] -o FILE",
    .summary = "take a snapshot of every live object",
    .description = "Forks the process without its knowledge, and walks the copy, so the process "
                   "pauses only for the fork. The file has the JSON lines of ObjectSpace.dump_all, "
                   "with names for the references. Garbage is always left out.",
    .examples =
        {
            {"memattach heap -p 4121 -o heap.json", "Everything that process 4121 holds."},
            {"memattach heap -p 4121 | gzip > heap.json.gz", "The same, compressed."},
        },
    .run = run_heap,
};
