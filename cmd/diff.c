#include "command.h"
#include "output.h"

#include "memattach/report/reader.h"

static struct error *load_profile(const char *path, struct profile **profile)
{
    AUTO(profile_list_deinit) struct profile_list parts = {0};
    TRY(reader_load(path, &parts));
    return profile_merge(&parts, profile);
}

static struct error *diff_profiles(const struct options *options)
{
    AUTO(profile_release) struct profile *before = NULL;
    AUTO(profile_release) struct profile *after = NULL;
    TRY(load_profile(options->operands.items[0], &before));
    TRY(load_profile(options->operands.items[1], &after));

    AUTO(output_deinit) struct output output = {0};
    TRY(output_open(&output, options->output, after->pid, after->started_at));
    struct report_options report = options->report;
    report.colour = output_has_colour(output.file);
    TRY(report_write_diff(output.file, before, after, &report));
    return output_commit(&output);
}

static struct error *run_diff(const struct options *options, int *status)
{
    (void)status;
    return diff_profiles(options);
}

const struct command diff_command = {
    .name = "diff",
    .synopsis = "[OPTIONS] BEFORE AFTER",
    .summary = "show what grew between two saved profiles",
    .description = "Rows are matched by their short paths, so the project may have moved between "
                   "the two. The largest changes come first, whether up or down.",
    .examples =
        {
            {"memattach diff old.json new.json", "What a release allocates more or less."},
            {"memattach diff old.json new.json --by gem --sort live",
             "Which gems keep more objects."},
        },
    .least_operands = 2,
    .most_operands = 2,
    .formats = TEXT_OR_JSON,
    .run = run_diff,
};
