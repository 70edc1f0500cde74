#include "memattach/cli/command.h"
#include "memattach/cli/input.h"
#include "memattach/cli/output.h"

#include "memattach/base/clock.h"
#include "memattach/render/render.h"

#define MOST_FILES 3

struct inputs {
    struct input items[MOST_FILES];
    struct census censuses[MOST_FILES];
};

static void inputs_deinit(struct inputs *inputs)
{
    for (size_t i = 0; i < MOST_FILES; i++) {
        input_close(&inputs->items[i]);
        census_deinit(&inputs->censuses[i]);
    }
}

static struct error *load_profile(struct input *input, bool strings, struct profile **profile)
{
    AUTO(profile_list_deinit) struct profile_list parts = {0};
    TRY(input_read_profiles(input, strings, &parts));
    return profile_merge(&parts, profile);
}

static struct error *diff_profiles(const struct options *options, struct inputs *inputs,
                                   int *status)
{
    AUTO(profile_release) struct profile *before = NULL;
    AUTO(profile_release) struct profile *after = NULL;
    if (options->operands.count > 2)
        return error_of(ERROR_USAGE,
                        "`diff` compares two profiles; a third file is allowed only for snapshots");
    TRY(load_profile(&inputs->items[0], options->strings, &before));
    TRY(load_profile(&inputs->items[1], options->strings, &after));

    if (options->max_increase.is_given && before->owned_bytes_counted != after->owned_bytes_counted)
        return error_new("--max-increase cannot compare these profiles, as only one counts what "
                         "objects take from malloc. Take both with the same release and options");

    AUTO(output_deinit) struct output output = {0};
    AUTO(diff_view_deinit) struct diff_view view = {0};
    TRY(output_open(&output, options, after->pid, after->started_at));
    TRY(diff_view_init(&view, before, after, &output.report, !options->no_contexts,
                       options->max_increase.is_given ? options->max_increase.share : -1));
    TRY(render_profile_diff(output.file, &view));
    if (exceeds_limit(&view.comparison, view.comparison.byte_increase))
        *status = STATUS_GROWING;
    return output_commit(&output);
}

/* Only one graph is in memory at a time. */
static struct error *diff_snapshots(const struct options *options, struct inputs *inputs)
{
    AUTO(paths_deinit) struct paths paths = {0};
    AUTO(growth_deinit) struct growth growth = {0};
    AUTO(output_deinit) struct output output = {0};
    struct growth_input series = {&paths, .clock.count = options->operands.count, .timeless = true};
    TRY(input_check_snapshot_options(options));
    if (options->max_increase.is_given)
        return error_of(ERROR_USAGE, "--max-increase applies only to profiles. To test a process "
                                     "for growth, use `memattach leaks`");
    for (size_t i = 0; i < options->operands.count; i++) {
        AUTO(heap_deinit) struct heap heap = {0};
        TRY(input_read_heap(&inputs->items[i], false, &heap));
        TRY_SLOW("analysing the heap", census_take(&inputs->censuses[i], &paths, &heap));
        series.censuses[i] = &inputs->censuses[i];
    }
    TRY_SLOW("comparing the snapshots", growth_init(&growth, &series));
    TRY(output_open(&output, options, 0, clock_wall()));
    TRY(render_snapshot_diff(output.file, &series, &growth, &output.report));
    return output_commit(&output);
}

static struct error *run_diff(struct options *options, int *status)
{
    AUTO(inputs_deinit) struct inputs inputs = {0};
    for (size_t i = 0; i < options->operands.count; i++)
        TRY(input_open(&inputs.items[i], options->operands.items[i]));
    return inputs.items->is_snapshot ? diff_snapshots(options, &inputs)
                                     : diff_profiles(options, &inputs, status);
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "[OPTIONS] BEFORE AFTER [LATER]",
    .summary = "show what grew between two profiles, or two or three snapshots",
    .description =
        "Profiles are compared by paths relative to the project or gem, so the project may have "
        "moved between the two. Requests and jobs that both have are compared run for run. The "
        "largest changes come first, whether up or down. Snapshots are "
        "compared by the path from the GC roots to each holder, not by address.",
    .examples =
        {
            {"memattach diff old.json new.json", "Show how a release changed what is allocated."},
            {"memattach diff old.json new.json --by gem --sort live",
             "Show which gems keep more objects."},
            {"memattach diff main.json branch.json --max-increase 5",
             "For CI: exit 3 if a request or job allocates over 5% more bytes."},
            {"memattach diff a.json b.json c.json",
             "Show which holders grew across three snapshots."},
        },
    .least_operands = 2,
    .most_operands = MOST_FILES,
    .formats = TEXT_OR_JSON,
    .run = run_diff,
};
