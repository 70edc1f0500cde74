#include "memattach/tally/glance.h"
#include "memattach/base/scope.h"
#include "state.h"

struct tally_bytes tally_bytes(const struct tally *tally)
{
    const struct peak *peak = &tally->object_peak;
    return (struct tally_bytes){peak->bytes_in_use, MAX(peak->highest, peak->bytes_in_use)};
}

size_t tally_new_stacks(const struct tally *tally)
{
    return tally->tables.stacks.count - tally->tables.inherited_stacks;
}

struct known_run tally_known_run(const struct tally *tally, uint32_t id)
{
    const struct contexts *contexts = &tally->contexts;
    const struct open_run *run = &contexts->runs[id];
    if (!run->counted_in)
        return (struct known_run){0};
    return (struct known_run){context_name(contexts, run->charged_to),
                              contexts->list.items[run->charged_to].is_job, run->serial,
                              run->live_bytes};
}
