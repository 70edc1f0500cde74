#include "memattach/cli/command.h"
#include "memattach/cli/interruption.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/run_loop.h"
#include "memattach/cli/targets.h"

#include "memattach/base/clock.h"
#include "memattach/render/render.h"
#include "memattach/snapshot/snapshot.h"
#include "memattach/target/cluster.h"

static struct error *take_inventory(const struct options *options, int pid, struct heap *heap,
                                    struct inventory *inventory)
{
    AUTO(process_close) struct process process = {0};
    struct snapshot_options how = {.strings = options->strings,
                                   .allow_seccomp = options->allow_seccomp,
                                   .keep_going = is_not_interrupted};
    struct snapshot_result result;
    TRY(error_prefix(process_open(&process, pid), "cannot take a snapshot: "));
    TRY_SLOW("taking a snapshot", capture_heap(&process, NULL, &how, heap, &result));
    notice("took a snapshot of process %d. The longest pause was %.1f ms", pid,
           result.pause_seconds * 1e3);
    notice_snapshot_sites(&result);
    TRY_SLOW("analysing the heap",
             error_prefix(inventory_init(inventory, heap), "cannot analyse the snapshot: "));
    return NULL;
}

static struct error *write_report(const struct options *options,
                                  const struct explanation *explanation,
                                  const struct inventory *inventory)
{
    AUTO(output_deinit) struct output output = {0};
    TRY(output_open(&output, options, options->pids.items[0], clock_wall()));
    interruption_watch_output(fileno(output.file));
    struct error *error =
        is_interrupted() ? NULL
                         : render_explanation(output.file, explanation, inventory, &output.report);
    (void)fflush(output.file);
    interruption_watch_output(-1);
    TRY(error);
    return is_interrupted() ? error_new("it was interrupted") : output_commit(&output);
}

static struct error *run_explain(struct options *options, int *status)
{
    (void)status;
    AUTO(explanation_deinit) struct explanation explanation = {0};
    AUTO(heap_deinit) struct heap heap = {0};
    AUTO(inventory_deinit) struct inventory inventory = {0};
    TRY(targets_choose(options));
    /* First, because a fork makes every page shared, and so changes PSS. */
    TRY_SLOW("measuring memory",
             cluster_measure((struct cluster_choice){options->pids.items, options->pids.count,
                                                     options->subprocesses, options->strings},
                             &explanation));
    interruption_catch();
    if (options->no_snapshot)
        return write_report(options, &explanation, NULL);
    struct error *refusal =
        take_inventory(options, explanation.processes.items->pid, &heap, &inventory);
    if (refusal && is_interrupted())
        return refusal;
    explanation.no_snapshot = refusal ? refusal->message : NULL;
    struct error *error = write_report(options, &explanation, refusal ? NULL : &inventory);
    if (refusal && (options->output || options->report.format != REPORT_TEXT))
        notice("warning: %s", refusal->message);
    error_destroy(refusal);
    return error;
}

const struct command explain_command = {
    .name = "explain",
    .synopsis = "[-p PID] [OPTIONS]",
    .summary = "show why a process is as large as it is",
    .description =
        "Divides RSS into parts that add up, and says what to do about a part that is "
        "unusually large. It then takes a snapshot, for which the process pauses only to fork, and "
        "shows "
        "what holds the Ruby objects. For several processes it shows PSS and what each has "
        "to itself, and takes the snapshot of the largest. If no snapshot is possible, it "
        "shows the parts alone.",
    .examples =
        {
            {"memattach explain -p 4121", "Show what the memory of process 4121 consists of."},
            {"memattach explain -p 4121 -s", "The same for a master and its workers."},
            {"memattach explain -p 4121 -o memory.html", "Write a page to explore in a browser."},
        },
    .formats = TEXT_JSON_OR_HTML,
    .run = run_explain,
};
