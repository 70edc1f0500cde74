/* The requests and jobs that feed a finding. A snapshot has no contexts, so they come from the
 * profile: those that made the survivors at the finding's sites, or else ran its cause. */
#include "judge.h"
#include "memattach/model/counts.h"
#include "memattach/model/source.h"

#include <math.h>
#include <string.h>

#define MOST_CONTEXTS 5
#define LEAST_SHARE 0.03
/* With few GCs, what is live stands for what is kept only if it is not much more. */
#define MOST_LIVE_PER_KEPT 2

/* The best comes first. */
enum clue {
    CLUE_SURVIVORS,
    CLUE_LIVE,
    CLUE_OBJECTS_AT_CAUSE,
    CLUE_BYTES_AT_CAUSE,
    CLUES
};

struct feeder {
    const char *name; /* null outside every context */
    double weights[CLUES];
};

/* Of a site's allocated bytes: those that have a stack, and those that come through the cause. */
struct coverage {
    double in_stacks, through_cause;
};

struct search {
    const struct profile *profile;
    const struct profile_frame **line_of_stack; /* the application's, or null */
    struct coverage *coverages;                 /* by site */
    struct intern_table names;
    struct VEC(struct feeder) feeders; /* by the id of their names */
};

static void search_deinit(struct search *search)
{
    free(search->line_of_stack);
    free(search->coverages);
    intern_deinit(&search->names);
    vec_deinit(&search->feeders);
}

static struct error *prepare(struct search *search)
{
    const struct profile *profile = search->profile;
    AUTO_FREE bool *is_own = NULL;
    TRY(ALLOCATE(is_own, profile->frames.count));
    TRY(ALLOCATE(search->line_of_stack, profile->stacks.count));
    TRY(ALLOCATE(search->coverages, profile->sites.count));
    for (size_t i = 0; i < profile->frames.count; i++)
        is_own[i] = !profile->frames.items[i].is_c &&
                    source_is_application(profile->frames.items[i].file, profile->directory);
    for (size_t i = 0; i < profile->stacks.count; i++) {
        size_t count, at = 0;
        const uint32_t *frames = profile_stack_frames(profile, &profile->stacks.items[i], &count);
        while (at < count && !is_own[frames[at]])
            at++;
        search->line_of_stack[i] = at < count ? &profile->frames.items[frames[at]] : NULL;
    }
    return NULL;
}

static bool is_cause(const struct finding *finding, const char *file, uint32_t line)
{
    return finding->cause.file && finding->cause.line == line && !strcmp(finding->cause.file, file);
}

static void cover_sites(struct search *search, const struct finding *finding)
{
    const struct profile *profile = search->profile;
    for (size_t i = 0; i < profile->sites.count; i++)
        search->coverages[i] = (struct coverage){0};
    for (size_t i = 0; i < profile->stacks.count; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        const struct profile_frame *frame = search->line_of_stack[i];
        double bytes = (double)counts_allocated_bytes(&stack->counts);
        search->coverages[stack->site].in_stacks += bytes;
        if (frame && is_cause(finding, frame->file, frame->line))
            search->coverages[stack->site].through_cause += bytes;
    }
}

/* A buffer that grows in place has the site where it was made, which says nothing of its growth. */
static bool is_site_of(const struct finding *finding, const struct profile_site *site)
{
    VEC_EACH (part, &finding->sites)
        if (part->line == site->line && (part->size.objects_per_minute >= 1 || !finding->holder) &&
            !strcmp(part->file, site->file) && !strcmp(part->class_name, site->class_name))
            return true;
    return false;
}

static struct error *weigh_site(struct search *search, const struct finding *finding,
                                const struct profile_site *site)
{
    const struct coverage *coverage = &search->coverages[site - search->profile->sites.items];
    const struct profile_counts *counts = &site->counts;
    double at_cause = is_cause(finding, site->file, site->line)
                          ? 1
                          : coverage->through_cause / fmax(coverage->in_stacks, 1);
    bool is_own = is_site_of(finding, site);
    if (!is_own && at_cause == 0)
        return NULL;

    uint32_t id = 0;
    TRY(intern(&search->names, &site->context, sizeof(site->context), &id));
    if (id == search->feeders.count)
        TRY(VEC_PUSH(&search->feeders, (struct feeder){.name = site->context}));
    double *weights = search->feeders.items[id].weights;
    if (is_own && finding->status == FINDING_CHURN) {
        weights[CLUE_SURVIVORS] += (double)counts->allocated;
    } else if (is_own && (finding->is_native || finding->kind == KIND_GARBAGE)) {
        weights[CLUE_SURVIVORS] += (double)counts_in_use_bytes(counts);
    } else if (is_own) {
        weights[CLUE_SURVIVORS] += (double)counts_survivors(counts);
        weights[CLUE_LIVE] += (double)counts->live;
    }
    weights[CLUE_OBJECTS_AT_CAUSE] += (double)counts->allocated * at_cause;
    weights[CLUE_BYTES_AT_CAUSE] += (double)counts_allocated_bytes(counts) * at_cause;
    return NULL;
}

/* CLUES if there is none. */
static enum clue best_clue(const struct search *search, const struct finding *finding,
                           double *total)
{
    for (enum clue clue = 0; clue < CLUES; clue++) {
        *total = 0;
        VEC_EACH (feeder, &search->feeders)
            *total += feeder->weights[clue];
        /* The cause has also run for the objects that are garbage. */
        if (clue == CLUE_LIVE && *total > (double)finding->size.objects * MOST_LIVE_PER_KEPT &&
            search->feeders.count > 1)
            return CLUES;
        if (*total > 0)
            return clue;
    }
    return CLUES;
}

static int compare_shares(const void *left, const void *right)
{
    const struct finding_context *a = left, *b = right;
    return a->share != b->share ? COMPARE(b->share, a->share) : strcmp(a->name, b->name);
}

static struct error *name_contexts(struct search *search, const struct profile *whole,
                                   struct finding *finding)
{
    if (!search->coverages)
        TRY(prepare(search));
    intern_deinit(&search->names);
    search->feeders.count = 0;
    cover_sites(search, finding);
    VEC_EACH (site, &search->profile->sites)
        TRY(weigh_site(search, finding, site));

    double total = 0;
    enum clue clue = best_clue(search, finding, &total);
    VEC_EACH (feeder, &search->feeders) {
        double share = clue == CLUES ? 0 : feeder->weights[clue] / total;
        if (!feeder->name || share < LEAST_SHARE)
            continue;
        const struct profile_context *context = profile_find_context(whole, feeder->name);
        TRY(VEC_PUSH(&finding->contexts,
                     (struct finding_context){feeder->name, context && context->is_job,
                                              round(share * 1000) / 1000}));
    }
    VEC_SORT(&finding->contexts, compare_shares);
    finding->contexts.count = MIN(finding->contexts.count, MOST_CONTEXTS);
    return NULL;
}

struct error *find_contexts(struct verdict *verdict)
{
    const struct profile *profile = verdict->profile;
    AUTO(search_deinit) struct search objects = {.profile = profile};
    AUTO(search_deinit) struct search blocks = {.profile = profile->native};
    VEC_EACH (finding, &verdict->findings) {
        if (!profile->contexts.count || finding->status == FINDING_BOUNDED)
            continue;
        if (!finding->is_native)
            TRY(name_contexts(&objects, profile, finding));
        if (profile->native && (finding->is_native || !objects.feeders.count))
            TRY(name_contexts(&blocks, profile, finding));
    }
    return NULL;
}
