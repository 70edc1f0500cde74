#include "memattach/model/native.h"
#include "memattach/model/profile_schema.h"

const struct member profile_members[] = {
    NEEDED(profile, pid, MEMBER_PID),
    OPTIONAL(profile, command, MEMBER_TEXT),
    OPTIONAL(profile, directory, MEMBER_TEXT),
    OPTIONAL(profile, hook_style, MEMBER_TEXT),
    OPTIONAL(profile, attached_at, MEMBER_SECONDS),
    OPTIONAL(profile, started_at, MEMBER_SECONDS),
    NEEDED(profile, duration_seconds, MEMBER_SECONDS),
    OPTIONAL(profile, longest_pause_seconds, MEMBER_SECONDS),
    OPTIONAL(profile, peak_seconds, MEMBER_SECONDS),
    OPTIONAL(profile, sample_rate, MEMBER_SMALL),
    OPTIONAL(profile, stack_rate, MEMBER_SMALL),
    OPTIONAL(profile, buffers_measured, MEMBER_FLAG),
    {0},
};

const struct member counts_members[] = {
    NEEDED(profile_counts, allocated, MEMBER_COUNT),
    NEEDED(profile_counts, freed, MEMBER_COUNT),
    NEEDED(profile_counts, live, MEMBER_COUNT),
    OPTIONAL(profile_counts, allocated_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, live_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, live_buffer_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, peak_live, MEMBER_COUNT),
    OPTIONAL(profile_counts, peak_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, earlier_live, MEMBER_COUNT),
    OPTIONAL(profile_counts, earlier_bytes, MEMBER_COUNT),
    OPTIONAL(profile_counts, freed_by_age, MEMBER_AGES),
    OPTIONAL(profile_counts, live_by_age, MEMBER_AGES),
    {0},
};

const struct member site_members[] = {
    NEEDED(profile_site, file, MEMBER_TEXT),
    NEEDED(profile_site, line, MEMBER_SMALL),
    {"class", MEMBER_TEXT, offsetof(struct profile_site, class_name), true},
    {0},
};

const struct member frame_members[] = {
    NEEDED(profile_frame, label, MEMBER_TEXT),  NEEDED(profile_frame, method, MEMBER_TEXT),
    NEEDED(profile_frame, file, MEMBER_TEXT),   NEEDED(profile_frame, line, MEMBER_SMALL),
    OPTIONAL(profile_frame, is_c, MEMBER_FLAG), {0},
};

const struct member stack_members[] = {
    NEEDED(profile_stack, site, MEMBER_SMALL),
    OPTIONAL(profile_stack, cut, MEMBER_FLAG),
    OPTIONAL(profile_stack, samples, MEMBER_COUNT),
    {0},
};

const struct member moment_members[] = {
    NEEDED(profile_moment, seconds, MEMBER_SECONDS),
    OPTIONAL(profile_moment, rss_bytes, MEMBER_COUNT),
    OPTIONAL(profile_moment, pss_bytes, MEMBER_COUNT),
    OPTIONAL(profile_moment, allocated, MEMBER_COUNT),
    OPTIONAL(profile_moment, live, MEMBER_COUNT),
    OPTIONAL(profile_moment, minor_gcs, MEMBER_COUNT),
    OPTIONAL(profile_moment, major_gcs, MEMBER_COUNT),
    {0},
};

const struct member warning_members[] = {
    NEEDED(profile_warning, code, MEMBER_TEXT),
    NEEDED(profile_warning, message, MEMBER_TEXT),
    {0},
};

const char *const ending_names[] = {
    [PROFILE_RUNNING] = "running",        [PROFILE_RESTORED] = "restored",
    [PROFILE_EXITED] = "exited",          [PROFILE_EXECED] = "execed",
    [PROFILE_LEFT_INERT] = "left_inert",  [PROFILE_NOT_RESTORED] = "not_restored",
    [PROFILE_UNKNOWN_ENDING] = "unknown",
};

json_t *caller_to_json(const char *class_name)
{
    struct caller_name name = caller_name_of(class_name);
    return json_pack("{ss#ss}", "library", class_name, name.library_length, "function",
                     name.function);
}

json_t *native_site_to_json(const struct profile_site *site)
{
    return json_joined(json_pack("{ssso}", "file", site->file, "line", json_count(site->line)),
                       caller_to_json(site->class_name));
}
