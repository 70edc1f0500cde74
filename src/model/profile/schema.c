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

static const struct member always_known[] = {OPTIONAL(memory_parts, rss_bytes, MEMBER_COUNT),
                                             OPTIONAL(memory_parts, jit_bytes, MEMBER_COUNT),
                                             OPTIONAL(memory_parts, file_bytes, MEMBER_COUNT),
                                             OPTIONAL(memory_parts, memattach_bytes, MEMBER_COUNT),
                                             {0}};
static const struct member of_heap[] = {OPTIONAL(memory_parts, heap_page_bytes, MEMBER_COUNT), {0}};
static const struct member of_malloc[] = {OPTIONAL(memory_parts, malloc_used_bytes, MEMBER_COUNT),
                                          OPTIONAL(memory_parts, malloc_free_bytes, MEMBER_COUNT),
                                          OPTIONAL(memory_parts, malloc_arenas, MEMBER_SMALL),
                                          {0}};

static json_t *group_to_json(const struct member *members, const struct memory_parts *parts,
                             bool known)
{
    json_t *object = members_to_json(members, parts);
    for (const struct member *member = members; member->key && !known; member++)
        object = json_with(object, member->key, json_null());
    return object;
}

json_t *memory_to_json(const struct memory_parts *parts)
{
    json_t *object = json_joined(members_to_json(always_known, parts),
                                 group_to_json(of_heap, parts, parts->heap_known));
    object = json_joined(object, group_to_json(of_malloc, parts, parts->malloc_known));
    return json_joined(object,
                       json_pack("{sosb}", "other_bytes", json_count(memory_parts_rest(parts)),
                                 "fragmented", memory_parts_are_fragmented(parts)));
}

struct error *memory_from_json(const json_t *object, struct memory_parts *parts)
{
    parts->heap_known = json_is_integer(json_object_get(object, of_heap->key));
    parts->malloc_known = json_is_integer(json_object_get(object, of_malloc->key));
    TRY(members_from_json(always_known, object, NULL, parts));
    if (parts->heap_known)
        TRY(members_from_json(of_heap, object, NULL, parts));
    if (parts->malloc_known)
        TRY(members_from_json(of_malloc, object, NULL, parts));
    if (!parts->rss_bytes)
        *parts = (struct memory_parts){0};
    return NULL;
}
