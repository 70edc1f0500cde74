#include "memattach/model/profile.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/counts.h"

#include <string.h>

#define CONTEXT_LIMIT 50000

struct error *profile_create(struct profile **profile)
{
    *profile = malloc(sizeof(**profile));
    if (!*profile)
        return error_no_memory();
    **profile = (struct profile){.ruby_version = "",
                                 .command = "",
                                 .directory = "",
                                 .hook_style = "",
                                 .estimated_overhead = -1,
                                 .sample_rate = 1};
    return NULL;
}

void profile_release(struct profile **pointer)
{
    struct profile *profile = *pointer;
    if (!profile)
        return;
    profile_list_deinit(&profile->processes);
    profile_release(&profile->native);
    vec_deinit(&profile->warnings);
    vec_deinit(&profile->timeline);
    vec_deinit(&profile->stacks);
    vec_deinit(&profile->frames);
    vec_deinit(&profile->sites);
    vec_deinit(&profile->contexts);
    intern_deinit(&profile->frame_lists);
    intern_deinit(&profile->strings);
    free(profile);
    *pointer = NULL;
}

void profile_list_deinit(struct profile_list *list)
{
    VEC_EACH (profile, list)
        profile_release(profile);
    vec_deinit(list);
}

struct error *profile_text(struct profile *profile, const char *text, const char **copy)
{
    AUTO_FREE char *valid = text_to_utf8(text, strlen(text));
    return valid ? intern_string(&profile->strings, valid, copy) : error_no_memory();
}

struct error *profile_warn(struct profile *profile, const char *code, const char *format, ...)
{
    char message[1024];
    PRINT_ARGUMENTS(message, format);

    struct profile_warning warning = {0};
    TRY(profile_text(profile, code, &warning.code));
    TRY(profile_text(profile, message, &warning.message));
    return VEC_PUSH(&profile->warnings, warning);
}

struct error *profile_add_context(struct profile *profile, struct profile_context context)
{
    VEC_EACH (known, &profile->contexts) {
        if (known->name != context.name)
            continue;
        known->count = MIN(known->count + context.count, COUNTS_LIMIT);
        known->passed_on = MIN(known->passed_on + context.passed_on, COUNTS_LIMIT);
        known->largest_peak_bytes = MAX(known->largest_peak_bytes, context.largest_peak_bytes);
        return NULL;
    }
    if (profile->contexts.count == CONTEXT_LIMIT)
        return error_new("there are more than %d requests and jobs of different names",
                         CONTEXT_LIMIT);
    return VEC_PUSH(&profile->contexts, context);
}

const struct profile_context *profile_find_context(const struct profile *profile, const char *name)
{
    VEC_EACH (context, &profile->contexts)
        if (name && !strcmp(context->name, name))
            return context;
    return NULL;
}

void profile_counts_add(struct profile_counts *sum, const struct profile_counts *counts)
{
    uint64_t *total = (uint64_t *)sum;
    const uint64_t *part = (const uint64_t *)counts;
    for (size_t i = 0; i < sizeof(*sum) / sizeof(*total); i++)
        total[i] += part[i];
}

const uint32_t *profile_stack_frames(const struct profile *profile,
                                     const struct profile_stack *stack, size_t *count)
{
    *count = stack ? intern_key_size(&profile->frame_lists, stack->frames) / sizeof(uint32_t) : 0;
    return stack ? intern_key(&profile->frame_lists, stack->frames) : NULL;
}

const char *profile_frame_name(const struct profile_frame *frame)
{
    return *frame->method ? frame->method : frame->label;
}

bool profile_shows_pss(const struct profile *profile)
{
    return profile->processes.count > 1 && profile->timeline.count &&
           profile->timeline.items->pss_bytes;
}

uint64_t profile_memory_at(const struct profile *profile, const struct profile_moment *moment)
{
    return profile_shows_pss(profile) ? moment->pss_bytes : moment->rss_bytes;
}
