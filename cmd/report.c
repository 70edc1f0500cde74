#include "command.h"
#include "output.h"

#include "memattach/report/reader.h"

static struct error *report_profiles(const struct options *options)
{
    AUTO(profile_list_deinit) struct profile_list profiles = {0};
    AUTO(profile_release) struct profile *sum = NULL;
    VEC_EACH (path, &options->operands)
        TRY(reader_load(*path, &profiles));
    TRY(profile_merge(&profiles, &sum));
    return output_profile(options, sum);
}

static struct error *run_report(const struct options *options, int *status)
{
    (void)status;
    return report_profiles(options);
}

const struct command report_command = {
    .name = "report",
    .synopsis = "[OPTIONS] FILE...",
    .summary = "render saved profiles again, in any format",
    .description = "Reads profiles that were saved as JSON, gzipped or not; - is standard input. "
                   "Several are added up, and intervals of one attach are joined end to end.",
    .examples =
        {
            {"memattach report web.json --by stack --sort live",
             "How the live objects came to be."},
            {"memattach report web.json --focus 'Importer#run'",
             "What one method allocates and keeps."},
            {"memattach report web.json -o web.pb.gz", "Convert it for pprof."},
            {"memattach report profiles/*.json -o all.json", "Merge many profiles into one."},
        },
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .formats = EVERY_FORMAT,
    .run = run_report,
};
