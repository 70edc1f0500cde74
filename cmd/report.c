#include "memattach/cli/command.h"
#include "memattach/cli/input.h"
#include "memattach/cli/output.h"

#include "memattach/base/clock.h"
#include "memattach/render/incident.h"
#include "memattach/render/render.h"

static struct error *report_profiles(const struct options *options, struct input *first)
{
    AUTO(profile_list_deinit) struct profile_list profiles = {0};
    AUTO(profile_release) struct profile *sum = NULL;
    PROGRESS(progress, "reading profiles");
    TRY(input_read_profiles(first, options->strings, &profiles));
    for (size_t i = 1; i < options->operands.count; i++) {
        AUTO(input_close) struct input input = {0};
        progress_update(&progress, 0, "%zu of %zu", i, options->operands.count);
        TRY(input_open(&input, options->operands.items[i]));
        TRY(input_read_profiles(&input, options->strings, &profiles));
    }
    progress_end(&progress);
    TRY_SLOW("adding up the profiles", profile_merge(&profiles, &sum));
    return output_profile(options, sum);
}

static struct error *report_snapshot(const struct options *options, struct input *input)
{
    AUTO(heap_deinit) struct heap heap = {0};
    AUTO(inventory_deinit) struct inventory inventory = {0};
    AUTO(output_deinit) struct output output = {0};
    if (options->operands.count > 1)
        return error_of(ERROR_USAGE, "snapshots cannot be added up. Report on one at a time, or "
                                     "compare them with `memattach diff`");
    TRY(input_check_snapshot_options(options));
    TRY(input_read_heap(input, options->strings, &heap));
    TRY_SLOW("analysing the heap", inventory_init(&inventory, &heap));
    TRY(output_open(&output, options, 0, clock_wall()));
    TRY(render_snapshot(output.file, &inventory, input->path, &output.report));
    return output_commit(&output);
}

static struct error *check_shown_whole(const struct options *options, const char *what)
{
    const struct report_options *report = &options->report;
    if (!(TEXT_JSON_OR_HTML & FORMAT_BIT(report->format)) || report->focus || report->ignore ||
        report->by != ROWS_BY_DEFAULT)
        return error_of(ERROR_USAGE, "%s can only be shown whole, as text, JSON or HTML", what);
    return NULL;
}

static struct error *report_incident(const struct options *options, struct input *input)
{
    AUTO(output_deinit) struct output output = {0};
    AUTO(incident_deinit) struct incident incident = {0};
    TRY(check_shown_whole(options, "an incident"));
    TRY(input_read_incident(input, &incident));
    TRY(output_open(&output, options, incident.pid, incident.time));
    TRY(render_incident(output.file, &incident, &output.report));
    return output_commit(&output);
}

static struct error *report_verdict(const struct options *options, struct input *input)
{
    AUTO(output_deinit) struct output output = {0};
    AUTO(verdict_deinit) struct verdict verdict = {0};
    TRY(check_shown_whole(options, "a saved leak verdict"));
    TRY(input_read_verdict(input, &verdict));
    TRY(output_open(&output, options, 0, clock_wall()));
    if (!options->top_given) /* the saved verdict was already limited by --top */
        output.report.top = 0;
    TRY(render_verdict(output.file, &verdict, &output.report));
    return output_commit(&output);
}

static struct error *run_report(struct options *options, int *status)
{
    (void)status;
    AUTO(input_close) struct input first = {0};
    TRY(input_open(&first, options->operands.items[0]));
    if (first.is_incident && options->operands.count == 1)
        return report_incident(options, &first);
    if (first.is_verdict && options->operands.count == 1)
        return report_verdict(options, &first);
    return first.is_snapshot ? report_snapshot(options, &first) : report_profiles(options, &first);
}

const struct command report_command = {
    .name = "report",
    .synopsis = "[OPTIONS] FILE...",
    .summary = "show saved profiles, a snapshot, a leak verdict or an incident",
    .description =
        "Reads files that were saved as JSON, gzipped or not; - is standard input. Several "
        "profiles are added up, and consecutive intervals of one run are joined. For a snapshot, "
        "from `memattach heap` or ObjectSpace.dump_all, it shows which holders and classes have "
        "the most bytes. It also shows a verdict saved by `memattach leaks`, and an incident saved "
        "by `memattach watch`.",
    .examples =
        {
            {"memattach report web.json --by stack --sort live",
             "Show the call stacks that allocated the live objects."},
            {"memattach report web.json --focus 'Importer#run'",
             "Show what one method allocates and keeps."},
            {"memattach report web.json -o web.pb.gz", "Convert it for pprof."},
            {"memattach report profiles/*.json -o all.json", "Merge many profiles into one."},
            {"memattach report heap.json.gz", "Show what holds the memory in a snapshot."},
            {"memattach report heap.json.gz -o heap.html", "The same, to explore in a browser."},
        },
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .formats = EVERY_FORMAT,
    .run = run_report,
};
