/* Builds profiles for tests. */
#pragma once

#include "memattach/model/profile.h"
#include "unit.h"

static inline struct profile *new_profile(int pid, double started_at, double duration)
{
    struct profile *profile;
    must(profile_create(&profile));
    profile->pid = pid;
    profile->started_at = started_at;
    profile->duration_seconds = duration;
    profile->stack_rate = 256;
    must(profile_text(profile, "/srv/app", &profile->directory));
    return profile;
}

static inline struct profile_counts counts_of(uint64_t allocated, uint64_t live)
{
    return (struct profile_counts){.allocated = allocated,
                                   .freed = allocated - live,
                                   .live = live,
                                   .allocated_bytes = 40 * allocated,
                                   .live_bytes = 40 * live,
                                   .freed_by_age = {allocated - live},
                                   .live_by_age = {live}};
}

static inline void add_site(struct profile *profile, const char *file, uint32_t line,
                            const char *class_name, struct profile_counts counts)
{
    struct profile_site site = {.line = line, .counts = counts};
    must(profile_text(profile, file, &site.file));
    must(profile_text(profile, class_name, &site.class_name));
    must(VEC_PUSH(&profile->sites, site));
    profile_counts_add(&profile->totals, &counts);
}

/* Gives the last site a stack of two frames: the site's own, called from `method` in `file`. */
static inline void add_stack(struct profile *profile, const char *method, const char *file,
                             uint32_t line, struct profile_counts counts)
{
    struct profile_stack stack = {.site = (uint32_t)profile->sites.count - 1, .counts = counts};
    const struct profile_site *site = &profile->sites.items[stack.site];
    uint32_t frames[] = {(uint32_t)profile->frames.count, (uint32_t)profile->frames.count + 1};
    struct profile_frame caller = {.label = "", .line = line};
    must(profile_text(profile, method, &caller.method));
    must(profile_text(profile, file, &caller.file));
    must(VEC_PUSH(&profile->frames, (struct profile_frame){"inner", "", site->file, site->line}));
    must(VEC_PUSH(&profile->frames, caller));
    must(intern(&profile->frame_lists, frames, sizeof(frames), &stack.frames));
    must(VEC_PUSH(&profile->stacks, stack));
}
