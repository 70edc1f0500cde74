#include "memattach/analysis/selection.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/places.h"
#include "memattach/model/source.h"

#include <limits.h>
#include <regex.h>

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct pattern {
    bool given;
    regex_t regex;
    bool *frames; /* whether each of the profile's frames matches */
    bool matches_a_frame, matches_a_context;
};

struct site_state {
    bool focused, ignored; /* by the site itself, and so exactly */
    bool has_stack, lost_a_stack;
    struct profile_counts in_stacks, kept;
};

struct selector {
    struct selection *selection;
    struct pattern focus, ignore;
    bool is_by_context;
    struct site_state *sites;
};

static bool matches(const struct pattern *pattern, const char *text)
{
    return !regexec(&pattern->regex, text, 0, NULL, 0);
}

static bool matches_place(const struct pattern *pattern, const struct profile *profile,
                          const char *file, uint32_t line)
{
    char place[PATH_MAX + 16];
    const char *paths[] = {file, source_of(file, profile->directory).short_path};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        (void)snprintf(place, sizeof(place), "%s:%u", paths[i], line);
        if (matches(pattern, paths[i]) || matches(pattern, place))
            return true;
    }
    return false;
}

static bool matches_site(const struct pattern *pattern, const struct profile *profile,
                         const struct profile_site *site)
{
    return pattern->given && (matches(pattern, site->class_name) ||
                              (site->context && matches(pattern, site->context)) ||
                              matches_place(pattern, profile, site->file, site->line));
}

static bool matches_stack(const struct pattern *pattern, const struct profile *profile,
                          const struct profile_stack *stack)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, stack, &count);
    for (size_t i = 0; pattern->matches_a_frame && i < count; i++)
        if (pattern->frames[frames[i]])
            return true;
    return false;
}

static struct error *pattern_init(struct pattern *pattern, const struct profile *profile,
                                  const char *text)
{
    if (!text)
        return NULL;
    if (regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB))
        return error_of(ERROR_USAGE, "'%s' is not a POSIX extended regular expression", text);
    pattern->given = true;
    VEC_EACH (context, &profile->contexts)
        pattern->matches_a_context |= matches(pattern, context->name);
    TRY(ALLOCATE(pattern->frames, profile->frames.count));
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct profile_frame *frame = &profile->frames.items[i];
        pattern->frames[i] = matches(pattern, frame->method) || matches(pattern, frame->label) ||
                             matches_place(pattern, profile, frame->file, frame->line);
        pattern->matches_a_frame |= pattern->frames[i];
    }
    return NULL;
}

static void pattern_deinit(struct pattern *pattern)
{
    if (pattern->given)
        regfree(&pattern->regex);
    free(pattern->frames);
}

static void selector_deinit(struct selector *selector)
{
    pattern_deinit(&selector->focus);
    pattern_deinit(&selector->ignore);
    free(selector->sites);
}

static bool stacks_are_estimates(const struct profile *profile)
{
    return profile->sample_rate > 1 || profile->stack_rate != 1;
}

static struct error *select_stack(struct selector *selector, const struct profile_stack *stack,
                                  uint32_t site, const struct profile_counts *counts)
{
    const struct profile *profile = selector->selection->profile;
    struct site_state *state = &selector->sites[site];
    state->has_stack = true;
    profile_counts_add(&state->in_stacks, counts);
    if (state->ignored || matches_stack(&selector->ignore, profile, stack) ||
        !(state->focused || matches_stack(&selector->focus, profile, stack))) {
        state->lost_a_stack = true;
        return NULL;
    }
    profile_counts_add(&state->kept, counts);
    return VEC_PUSH(&selector->selection->paths,
                    (struct selected_path){&profile->sites.items[site], stack, *counts,
                                           stacks_are_estimates(profile)});
}

/* Stacks are sampled by line, so a context that seldom comes there may have none. It gets one of
 * the line's others, each with the chance of its share, as it would without contexts. */
static struct error *lend_stacks(struct selector *selector)
{
    const struct profile *profile = selector->selection->profile;
    const struct profile_stack *stacks = profile->stacks.items;
    AUTO(places_deinit) struct places places = {0};
    AUTO_FREE uint32_t *first = NULL, *next = NULL; /* indexes of a place's stacks, plus 1 */
    AUTO_FREE uint64_t *weights = NULL;
    TRY(places_init(&places, profile));
    TRY(ALLOCATE(first, places.list.count));
    TRY(ALLOCATE(weights, places.list.count));
    TRY(ALLOCATE(next, profile->stacks.count));
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        uint32_t place = places.of_site[stacks[i].site];
        next[i] = first[place];
        first[place] = i + 1;
        weights[place] += counts_allocated_bytes(&stacks[i].counts);
    }
    for (uint32_t site = 0; site < profile->sites.count; site++) {
        uint32_t place = places.of_site[site], stack = first[place];
        if (!stack || selector->sites[site].has_stack ||
            counts_are_empty(&profile->sites.items[site].counts))
            continue;
        uint64_t point = (uint64_t)((__uint128_t)(site * GOLDEN_RATIO) * weights[place] >> 64);
        for (; next[stack - 1] && point >= counts_allocated_bytes(&stacks[stack - 1].counts);
             stack = next[stack - 1])
            point -= counts_allocated_bytes(&stacks[stack - 1].counts);
        TRY(select_stack(selector, &stacks[stack - 1], site, &profile->sites.items[site].counts));
    }
    return NULL;
}

static struct error *select_site(struct selector *selector, const struct profile_site *site,
                                 struct site_state *state)
{
    struct selection *selection = selector->selection;
    bool sampled = selection->profile->sample_rate > 1;
    if (state->ignored)
        return NULL;

    struct profile_counts rest = site->counts;
    counts_take(&rest, &state->in_stacks);
    if ((!state->focused || selector->ignore.matches_a_frame) && !selector->is_by_context)
        selection->undecided += rest.allocated;
    if (state->focused && (!counts_are_empty(&rest) || counts_peak_bytes(&rest))) {
        profile_counts_add(&state->kept, &rest);
        TRY(VEC_PUSH(&selection->paths, (struct selected_path){site, NULL, rest, sampled}));
    }

    bool whole = state->focused && !state->lost_a_stack;
    struct selected_site chosen = {site, whole ? site->counts : state->kept,
                                   whole ? sampled : stacks_are_estimates(selection->profile)};
    if (counts_are_empty(&chosen.counts))
        return NULL;
    profile_counts_add(&selection->totals, &chosen.counts);
    selection->estimated |= chosen.estimated;
    return VEC_PUSH(&selection->sites, chosen);
}

struct error *selection_init(struct selection *selection, const struct profile *profile,
                             const char *focus, const char *ignore)
{
    AUTO(selector_deinit) struct selector selector = {.selection = selection};
    selection->profile = profile;
    TRY(pattern_init(&selector.focus, profile, focus));
    TRY(pattern_init(&selector.ignore, profile, ignore));
    TRY(ALLOCATE(selector.sites, profile->sites.count));

    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct profile_site *site = &profile->sites.items[i];
        selector.sites[i].focused = !focus || matches_site(&selector.focus, profile, site);
        selector.sites[i].ignored = matches_site(&selector.ignore, profile, site);
    }
    VEC_EACH (stack, &profile->stacks)
        TRY(select_stack(&selector, stack, stack->site, &stack->counts));
    /* A stack from another context would have the frames of that one. */
    selector.is_by_context = selector.focus.matches_a_context || selector.ignore.matches_a_context;
    if (profile->contexts.count && !selector.is_by_context)
        TRY(lend_stacks(&selector));
    for (size_t i = 0; i < profile->sites.count; i++)
        TRY(select_site(&selector, &profile->sites.items[i], &selector.sites[i]));
    return NULL;
}

void selection_deinit(struct selection *selection)
{
    vec_deinit(&selection->sites);
    vec_deinit(&selection->paths);
    *selection = (struct selection){0};
}
