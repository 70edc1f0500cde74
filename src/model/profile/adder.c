#include "adder.h"

#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/native.h"

#include <string.h>

static struct error *copy_text(struct adder *adder, const char **text)
{
    return intern_string(&adder->sum->strings, *text, text);
}

struct error *adder_init(struct adder *adder, const struct profile *first)
{
    TRY(profile_create(&adder->sum));
    struct profile *sum = adder->sum;
    sum->pid = first->pid;
    sum->started_at = first->started_at;
    sum->ending = first->ending;
    sum->stack_rate = first->stack_rate;
    sum->buffers_measured = sum->owned_bytes_counted = sum->vm_allocated_known = true;
    TRY(intern_string(&sum->strings, first->ruby_version, &sum->ruby_version));
    TRY(intern_string(&sum->strings, first->command, &sum->command));
    TRY(intern_string(&sum->strings, first->directory, &sum->directory));
    return intern_string(&sum->strings, first->hook_style, &sum->hook_style);
}

static struct error *add_site(struct adder *adder, struct profile_site site)
{
    TRY(copy_text(adder, &site.file));
    TRY(copy_text(adder, &site.class_name));
    if (site.context)
        TRY(copy_text(adder, &site.context));
    uint64_t key[] = {(uintptr_t)site.file, (uintptr_t)site.class_name, (uintptr_t)site.context,
                      site.line};
    uint32_t id = 0;
    TRY(intern(&adder->sites, key, sizeof(key), &id));
    if (id == adder->sum->sites.count)
        TRY(VEC_PUSH(&adder->sum->sites, site));
    else
        profile_counts_add(&adder->sum->sites.items[id].counts, &site.counts);
    return VEC_PUSH(&adder->site_map, id);
}

static struct error *add_frame(struct adder *adder, struct profile_frame frame)
{
    TRY(copy_text(adder, &frame.label));
    TRY(copy_text(adder, &frame.method));
    TRY(copy_text(adder, &frame.file));
    uint64_t key[] = {(uintptr_t)frame.label, (uintptr_t)frame.method, (uintptr_t)frame.file,
                      frame.line, frame.is_c};
    uint32_t id = 0;
    TRY(intern(&adder->frames, key, sizeof(key), &id));
    if (id == adder->sum->frames.count)
        TRY(VEC_PUSH(&adder->sum->frames, frame));
    return VEC_PUSH(&adder->frame_map, id);
}

static struct error *add_stack(struct adder *adder, const struct profile *part,
                               struct profile_stack stack)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(part, &stack, &count);
    AUTO_FREE uint32_t *mapped = NULL;
    TRY(ALLOCATE(mapped, count));
    for (size_t i = 0; i < count; i++)
        mapped[i] = adder->frame_map.items[frames[i]];
    TRY(intern(&adder->sum->frame_lists, mapped, count * sizeof(*mapped), &stack.frames));
    stack.site = adder->site_map.items[stack.site];

    uint32_t key[] = {stack.site, stack.frames, stack.cut}, id = 0;
    TRY(intern(&adder->stacks, key, sizeof(key), &id));
    if (id == adder->sum->stacks.count) {
        TRY(VEC_PUSH(&adder->sum->stacks, stack));
    } else {
        struct profile_stack *known = &adder->sum->stacks.items[id];
        known->samples = MIN(known->samples + stack.samples, COUNTS_LIMIT);
        profile_counts_add(&known->counts, &stack.counts);
    }
    return VEC_PUSH(&adder->stack_map, id);
}

/* A sum gets the ending of the process that most needs attention. */
static const int urgency[PROFILE_UNKNOWN_ENDING + 1] = {
    [PROFILE_NOT_RESTORED] = 4,   [PROFILE_LEFT_INERT] = 3, [PROFILE_RUNNING] = 2,
    [PROFILE_UNKNOWN_ENDING] = 2, [PROFILE_RESTORED] = 1,
};

static struct error *add_description(struct adder *adder, const struct profile *part)
{
    struct profile *sum = adder->sum;
    sum->started_at = MIN(sum->started_at, part->started_at);
    sum->longest_pause_seconds = MAX(sum->longest_pause_seconds, part->longest_pause_seconds);
    sum->estimated_overhead = MAX(sum->estimated_overhead, part->estimated_overhead);
    sum->sample_rate = MAX(sum->sample_rate, part->sample_rate);
    sum->stack_rate = MAX(sum->stack_rate, part->stack_rate);
    sum->buffers_measured &= part->buffers_measured;
    sum->owned_bytes_counted &= part->owned_bytes_counted;
    sum->vm_allocated_known &= part->vm_allocated_known;
    sum->dropped += part->dropped;
    sum->vm_allocated += part->vm_allocated;
    if (urgency[part->ending] > urgency[sum->ending])
        sum->ending = part->ending;
    if (strcmp(sum->hook_style, part->hook_style) != 0)
        TRY(intern_string(&sum->strings, "mixed", &sum->hook_style));
    if (strcmp(sum->ruby_version, part->ruby_version) != 0)
        TRY(intern_string(&sum->strings, "mixed", &sum->ruby_version));

    VEC_EACH (each, &part->contexts) {
        struct profile_context context = *each;
        TRY(copy_text(adder, &context.name));
        TRY(profile_add_context(sum, context));
    }
    profile_counts_add(&sum->totals, &part->totals);
    if (!counts_are_within_limit(&sum->totals) || sum->dropped > COUNTS_LIMIT ||
        sum->vm_allocated > COUNTS_LIMIT)
        return error_new("the counts add up to more than 2^60, so a profile must be damaged");
    return NULL;
}

static struct error *add_native(struct adder *adder, const struct profile *native)
{
    if (!adder->native) {
        adder->native = calloc(1, sizeof(*adder->native));
        TRY(adder->native ? adder_init(adder->native, native) : error_no_memory());
    }
    return adder_add(adder->native, native, "");
}

struct error *adder_add(struct adder *adder, const struct profile *part, const char *prefix)
{
    adder->site_map.count = adder->frame_map.count = adder->stack_map.count = 0;
    TRY(add_description(adder, part));
    VEC_EACH (warning, &part->warnings)
        TRY(adder_warn(adder, warning->code, prefix, warning->message));
    VEC_EACH (site, &part->sites)
        TRY(add_site(adder, *site));
    VEC_EACH (frame, &part->frames)
        TRY(add_frame(adder, *frame));
    VEC_EACH (stack, &part->stacks)
        TRY(add_stack(adder, part, *stack));
    memory_parts_add(&adder->sum->memory, &part->memory);
    return part->native ? add_native(adder, part->native) : NULL;
}

struct error *adder_warn(struct adder *adder, const char *code, const char *prefix,
                         const char *message)
{
    char text[1024];
    (void)snprintf(text, sizeof(text), "%s%s", prefix, message);
    size_t known = adder->warnings.entries.count;
    uint32_t id = 0;
    TRY(intern(&adder->warnings, text, strlen(text), &id));
    return id < known ? NULL : profile_warn(adder->sum, code, "%s", text);
}

struct error *adder_finish(struct adder *adder, struct profile **finished)
{
    struct profile *sum = adder->sum;
    sum->totals = (struct profile_counts){0};
    VEC_EACH (site, &sum->sites)
        profile_counts_add(&sum->totals, &site->counts);
    if (adder->native && !sum->native)
        TRY(adder_finish(adder->native, &sum->native));
    TRY(profile_describe_native(sum));
    adder->sum = NULL;
    *finished = sum;
    return NULL;
}

void adder_deinit(struct adder *adder)
{
    if (adder->native)
        adder_deinit(adder->native);
    free(adder->native);
    profile_release(&adder->sum);
    intern_deinit(&adder->sites);
    intern_deinit(&adder->frames);
    intern_deinit(&adder->stacks);
    intern_deinit(&adder->warnings);
    vec_deinit(&adder->site_map);
    vec_deinit(&adder->frame_map);
    vec_deinit(&adder->stack_map);
}

double adder_place_in_time(struct profile *const *parts, size_t count, double *offsets)
{
    double length = 0;
    for (size_t i = 0; i < count; i++) {
        double wanted = i ? offsets[i - 1] + (parts[i]->started_at - parts[i - 1]->started_at) : 0;
        offsets[i] = MIN(wanted, length);
        length = MAX(length, offsets[i] + parts[i]->duration_seconds);
    }
    return length;
}
