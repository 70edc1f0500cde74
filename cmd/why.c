#include "memattach/cli/command.h"
#include "memattach/cli/input.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/run_loop.h"
#include "memattach/cli/targets.h"

#include "memattach/base/clock.h"
#include "memattach/render/render.h"
#include "memattach/snapshot/snapshot.h"

#define SITE_SECONDS 10

static struct error *read_process(struct options *options, struct heap *heap)
{
    TRY(targets_choose(options));
    int pid = options->pids.items[0];
    AUTO(process_close) struct process process = {0};
    TRY(process_open(&process, pid));
    if (options->duration == 0 && why_target_of(options->operands.items[0]) == WHY_SITE &&
        !snapshot_profiler(&process))
        options->duration = SITE_SECONDS;
    AUTO(run_loop_deinit) struct run_loop loop = {0};
    struct snapshot_result result;
    TRY(run_loop_init(&loop, options, (const int[]){0}));
    struct snapshot_options how = run_loop_snapshot_options(&loop);
    if (options->duration == 0) {
        notice("pausing process %d for a moment, to take a snapshot", pid);
        TRY_SLOW("taking a snapshot", capture_heap(&process, NULL, &how, heap, &result));
        notice_snapshot_sites(&result);
        return NULL;
    }
    TRY(profile_before_snapshot(&loop));
    struct attachment *attachment = session_attachment(loop.session, 0);
    TRY_SLOW("taking a snapshot",
             capture_heap(attachment_process(attachment), attachment, &how, heap, &result));
    return session_finish(loop.session);
}

static struct error *read_heap(struct options *options, struct heap *heap)
{
    bool has_file = options->operands.count == 2;
    if (options->pids.count + has_file > 1)
        return error_of(ERROR_USAGE, "`why` takes either one -p PID or one snapshot file");
    if (has_file && options->duration > 0)
        return error_of(ERROR_USAGE, "--duration applies to a process, not to a snapshot file");
    if (!has_file)
        return read_process(options, heap);
    AUTO(input_close) struct input input = {0};
    TRY(input_open(&input, options->operands.items[1]));
    return input_read_heap(&input, options->strings, heap);
}

static struct error *run_why(struct options *options, int *status)
{
    (void)status;
    AUTO(heap_deinit) struct heap heap = {0};
    AUTO(why_deinit) struct why why = {0};
    AUTO(output_deinit) struct output output = {0};
    TRY(read_heap(options, &heap));
    TRY_SLOW("finding paths from the GC roots", why_init(&why, &heap, options->operands.items[0]));
    TRY(output_open(&output, options, options->pids.count ? options->pids.items[0] : 0,
                    clock_wall()));
    TRY(render_why(output.file, &why, &output.report));
    return output_commit(&output);
}

const struct command why_command = {
    .name = "why",
    .synopsis = "TARGET (-p PID | FILE)",
    .summary = "show the references that keep some objects alive",
    .description =
        "TARGET is a class, a FILE:LINE where objects were allocated, or an address. Similar paths "
        "from the GC roots are merged and counted. Ruby does not record where objects are "
        "allocated, so for a FILE:LINE the process is first profiled for 10 seconds, or for "
        "--duration, unless another memattach is already profiling it.",
    .examples =
        {
            {"memattach why Shop::Cart -p 4121", "Show what holds the carts in a running process."},
            {"memattach why lib/pricing.rb:13 -p 4121",
             "Show what holds the objects allocated at that line."},
            {"memattach why String heap.json.gz",
             "Show what holds the Strings in a saved snapshot."},
        },
    .least_operands = 1,
    .most_operands = 2,
    .formats = TEXT_OR_JSON,
    .run = run_why,
};
