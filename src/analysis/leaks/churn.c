/* The lines that allocate most and keep nothing. They are no leak, but other tools rank them first.
 */
#include "judge.h"
#include "memattach/model/counts.h"
#include "memattach/model/places.h"

#include <string.h>

#define LEAST_SHARE 0.05
#define LEAST_OBJECTS 10000

static bool is_same_line(const struct finding_part *part, const struct profile_site *site)
{
    return part->line == site->line && !strcmp(part->file, site->file);
}

static bool is_kept_by_something(const struct verdict *verdict, const struct profile_site *site)
{
    VEC_EACH (finding, &verdict->findings)
        VEC_EACH (part, &finding->sites)
            if (finding_is_suspect(finding) && !finding->is_native && is_same_line(part, site) &&
                part->size.objects * 10 > site->counts.allocated)
                return true;
    return false;
}

static struct error *add_churn(struct verdict *verdict, const struct profile_site *site)
{
    const struct profile *profile = verdict->profile;
    struct finding *finding = NULL;
    VEC_EACH (known, &verdict->findings)
        if (known->status == FINDING_CHURN && is_same_line(known->sites.items, site))
            finding = known;
    if (!finding) {
        TRY(VEC_PUSH(&verdict->findings,
                     (struct finding){.status = FINDING_CHURN,
                                      .kind = KIND_GARBAGE,
                                      .advice = "Nothing, for memory: these objects die young. "
                                                "Fewer of them would save GC time.",
                                      .path = HEAP_NONE}));
        finding = &verdict->findings.items[verdict->findings.count - 1];
    }
    finding->allocated_per_minute +=
        (double)site->counts.allocated * 60 / MAX(profile->duration_seconds, 0.001);
    struct finding_part part = {.class_name = site->class_name,
                                .size.objects = site->counts.allocated,
                                .size.bytes = site->counts.allocated_bytes};
    TRY(VEC_PUSH(&finding->classes, part));
    part.file = site->file;
    part.line = site->line;
    return VEC_PUSH(&finding->sites, part);
}

/* At least 0.2% of all allocations, of which most are freed and under a tenth survive. */
static bool is_short_lived(const struct profile_counts *counts, const struct profile *profile)
{
    return counts->allocated * 500 >= profile->totals.allocated &&
           counts->freed * 2 > counts->allocated &&
           counts_survivors(counts) * 10 < counts->allocated;
}

struct error *find_churn(struct verdict *verdict)
{
    const struct profile *profile = verdict->profile;
    AUTO(stack_index_deinit) struct stack_index stacks = {.profile = profile};
    AUTO(vec_deinit) struct site_list sites = {0};
    TRY(places_as_sites(profile, &sites));
    VEC_EACH (site, &sites)
        if (is_short_lived(&site->counts, profile) && !is_kept_by_something(verdict, site))
            TRY(add_churn(verdict, site));
    VEC_EACH (finding, &verdict->findings) {
        if (finding->status != FINDING_CHURN)
            continue;
        double allocated = finding->allocated_per_minute * profile->duration_seconds / 60;
        struct origin_trace origin;
        finding->is_duplicate =
            allocated < MAX(LEAST_OBJECTS, (double)profile->totals.allocated * LEAST_SHARE);
        TRY(trace_origin(&stacks, finding->sites.items, OF_ALL, &origin));
        TRY(finding_set_origin(finding, &origin));
    }
    return NULL;
}
