#include "memattach/model/counts.h"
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
    {"total_bytes_counted", MEMBER_FLAG, offsetof(struct profile, owned_bytes_counted), false},
    {0},
};

static const struct member counts_members[] = {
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
    OPTIONAL(profile_counts, byte_samples, MEMBER_COUNT),
    OPTIONAL(profile_counts, freed_by_age, MEMBER_AGES),
    OPTIONAL(profile_counts, live_by_age, MEMBER_AGES),
    {0},
};

struct total_bytes {
    uint64_t allocated_total_bytes, live_total_bytes, peak_total_bytes;
};

static const struct member total_members[] = {
    OPTIONAL(total_bytes, allocated_total_bytes, MEMBER_COUNT),
    OPTIONAL(total_bytes, live_total_bytes, MEMBER_COUNT),
    OPTIONAL(total_bytes, peak_total_bytes, MEMBER_COUNT),
    {0},
};

static struct total_bytes totals_of(const struct profile_counts *counts)
{
    return (struct total_bytes){counts_allocated_bytes(counts), counts_live_bytes(counts),
                                counts_peak_bytes(counts)};
}

json_t *counts_to_json(const struct profile_counts *counts)
{
    struct total_bytes totals = totals_of(counts);
    return json_joined(members_to_json(counts_members, counts),
                       members_to_json(total_members, &totals));
}

struct error *counts_from_json(const json_t *object, struct profile_counts *counts)
{
    TRY(members_from_json(counts_members, object, NULL, counts));
    counts->live_owned_bytes = counts->live_buffer_bytes; /* for a file without totals */
    struct total_bytes totals = totals_of(counts);
    TRY(members_from_json(total_members, object, NULL, &totals));
    if (totals.allocated_total_bytes < counts->allocated_bytes ||
        totals.live_total_bytes < counts->live_bytes ||
        totals.peak_total_bytes < counts->peak_bytes)
        return error_new("a total of bytes is less than the slots that it includes");
    counts->allocated_owned_bytes = totals.allocated_total_bytes - counts->allocated_bytes;
    counts->live_owned_bytes = totals.live_total_bytes - counts->live_bytes;
    counts->peak_owned_bytes = totals.peak_total_bytes - counts->peak_bytes;
    return NULL;
}

const struct member site_members[] = {
    NEEDED(profile_site, file, MEMBER_TEXT),
    NEEDED(profile_site, line, MEMBER_SMALL),
    {"class", MEMBER_TEXT, offsetof(struct profile_site, class_name), true},
    {0},
};

const struct member context_members[] = {
    NEEDED(profile_context, name, MEMBER_TEXT),
    OPTIONAL(profile_context, count, MEMBER_COUNT),
    OPTIONAL(profile_context, passed_on, MEMBER_COUNT),
    OPTIONAL(profile_context, largest_peak_bytes, MEMBER_COUNT),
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
