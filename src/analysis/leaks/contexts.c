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
/* Survivors include old garbage, so a site that has many more than the finding keeps says less. */
#define MOST_SURVIVORS_PER_KEPT 1.25
#define MOST_BLOCK_STACKS 16

/* The best comes first. */
enum clue {
    CLUE_KEPT,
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

/* The finding's part for this site, or null. A buffer that grows in place has the site where it was
 * made, which says nothing of its growth. */
static const struct finding_part *part_of(const struct finding *finding,
                                          const struct profile_site *site)
{
    VEC_EACH (part, &finding->sites)
        if (part->line == site->line && (part->size.objects_per_minute >= 1 || !finding->holder) &&
            !strcmp(part->file, site->file) && !strcmp(part->class_name, site->class_name))
            return part;
    return NULL;
}

static struct error *find_weights(struct search *search, const char *context, double **weights)
{
    uint32_t id = 0;
    TRY(intern(&search->names, &context, sizeof(context), &id));
    if (id == search->feeders.count)
        TRY(VEC_PUSH(&search->feeders, (struct feeder){.name = context}));
    *weights = search->feeders.items[id].weights;
    return NULL;
}

static struct error *weigh_site(struct search *search, const struct finding *finding,
                                const struct profile_site *site, const uint64_t *survivors_of_part)
{
    const struct coverage *coverage = &search->coverages[site - search->profile->sites.items];
    const struct profile_counts *counts = &site->counts;
    const struct finding_part *part = part_of(finding, site);
    double at_cause = is_cause(finding, site->file, site->line)
                          ? 1
                          : coverage->through_cause / fmax(coverage->in_stacks, 1);
    double *weights;
    if (!part && at_cause == 0)
        return NULL;
    TRY(find_weights(search, site->context, &weights));
    if (part && finding->status == FINDING_CHURN) {
        weights[CLUE_KEPT] += (double)counts->allocated;
    } else if (part && finding->kind == KIND_GARBAGE) {
        weights[CLUE_KEPT] += (double)counts_in_use_bytes(counts);
    } else if (part) {
        bool has_garbage = (double)survivors_of_part[part - finding->sites.items] >
                           (double)part->size.objects * MOST_SURVIVORS_PER_KEPT;
        weights[has_garbage ? CLUE_SURVIVORS : CLUE_KEPT] += (double)counts_survivors(counts);
        weights[CLUE_LIVE] += (double)counts->live;
    }
    weights[CLUE_OBJECTS_AT_CAUSE] += (double)counts->allocated * at_cause;
    weights[CLUE_BYTES_AT_CAUSE] += (double)counts_allocated_bytes(counts) * at_cause;
    return NULL;
}

/* Many contexts share the lines of a library, but only one that runs the cause can feed the leak.
 */
static void drop_bystanders(struct search *search)
{
    size_t count = 0;
    VEC_EACH (feeder, &search->feeders)
        if (feeder->weights[CLUE_BYTES_AT_CAUSE] > 0)
            search->feeders.items[count++] = *feeder;
    search->feeders.count = count ? count : search->feeders.count;
}

static struct error *weigh_objects(struct search *search, const struct finding *finding)
{
    AUTO_FREE uint64_t *survivors_of_part = NULL;
    TRY(ALLOCATE(survivors_of_part, finding->sites.count));
    cover_sites(search, finding);
    VEC_EACH (site, &search->profile->sites) {
        const struct finding_part *part = part_of(finding, site);
        if (part)
            survivors_of_part[part - finding->sites.items] += counts_survivors(&site->counts);
    }
    VEC_EACH (site, &search->profile->sites)
        TRY(weigh_site(search, finding, site, survivors_of_part));
    drop_bystanders(search);
    return NULL;
}

/* How far a stack of objects and one of blocks go together from the outermost frame in: 2 for each
 * line, and 1 for a last method at different lines. 0 unless they part in the application's code.
 */
static size_t closeness(const struct profile *profile, const struct profile_stack *of_objects,
                        const struct profile_stack *of_blocks)
{
    size_t own_count, count, score = 0;
    const uint32_t *own = profile_stack_frames(profile, of_objects, &own_count);
    const uint32_t *frames = profile_stack_frames(profile->native, of_blocks, &count);
    const struct profile_frame *last = NULL;
    while (own_count && count && score % 2 == 0) {
        const struct profile_frame *a = &profile->frames.items[own[--own_count]];
        const struct profile_frame *b = &profile->native->frames.items[frames[--count]];
        if (strcmp(a->label, b->label) != 0 || strcmp(a->file, b->file) != 0)
            break;
        score += a->line == b->line ? 2 : 1;
        last = a;
    }
    return last && source_is_application(last->file, profile->directory) ? score : 0;
}

/* Blocks have no contexts, so a stack of them gets those of the closest stacks of objects. */
static struct error *weigh_block_stack(struct search *search, const struct profile_stack *of_blocks)
{
    const struct profile *profile = search->profile;
    AUTO(vec_deinit) struct VEC(const struct profile_stack *) closest = {0};
    size_t best = 1;
    double total = 0, *weights;
    VEC_EACH (stack, &profile->stacks) {
        size_t score = closeness(profile, stack, of_blocks);
        if (score > best) {
            best = score;
            closest.count = 0;
            total = 0;
        }
        if (score == best) {
            TRY(VEC_PUSH(&closest, stack));
            total += (double)counts_allocated_bytes(&stack->counts);
        }
    }
    double bytes = (double)counts_in_use_bytes(&of_blocks->counts);
    TRY(find_weights(search, NULL, &weights));
    weights[CLUE_KEPT] += total > 0 ? 0 : bytes;
    VEC_EACH (stack, &closest) {
        TRY(find_weights(search, profile->sites.items[(*stack)->site].context, &weights));
        weights[CLUE_KEPT] +=
            bytes * (double)counts_allocated_bytes(&(*stack)->counts) / fmax(total, 1);
    }
    return NULL;
}

static int compare_live_bytes(const void *left, const void *right)
{
    const struct profile_stack *a = left, *b = right;
    return counts_compare(&a->counts, &b->counts, ROWS_MOST_BYTES);
}

static struct error *weigh_blocks(struct search *search, const struct finding *finding)
{
    const struct profile *blocks = search->profile->native;
    AUTO(vec_deinit) struct VEC(struct profile_stack) stacks = {0};
    VEC_EACH (stack, &blocks->stacks)
        if (part_of(finding, &blocks->sites.items[stack->site]))
            TRY(VEC_PUSH(&stacks, *stack));
    VEC_SORT(&stacks, compare_live_bytes);
    for (size_t i = 0; i < MIN(stacks.count, MOST_BLOCK_STACKS); i++)
        TRY(weigh_block_stack(search, &stacks.items[i]));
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

static struct error *name_contexts(struct search *search, struct finding *finding)
{
    if (!search->coverages)
        TRY(prepare(search));
    intern_deinit(&search->names);
    search->feeders.count = 0;
    bool is_of_blocks = finding->is_native && search->profile->native;
    TRY((is_of_blocks ? weigh_blocks : weigh_objects)(search, finding));

    double total = 0;
    enum clue clue = best_clue(search, finding, &total);
    VEC_EACH (feeder, &search->feeders) {
        double share = clue == CLUES ? 0 : feeder->weights[clue] / total;
        if (!feeder->name || share < LEAST_SHARE)
            continue;
        const struct profile_context *context = profile_find_context(search->profile, feeder->name);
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
    AUTO(search_deinit) struct search search = {.profile = verdict->profile};
    VEC_EACH (finding, &verdict->findings)
        if (search.profile->contexts.count && finding->status != FINDING_BOUNDED)
            TRY(name_contexts(&search, finding));
    return NULL;
}
