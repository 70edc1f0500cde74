#include "schema.h"

const char *const outcome_names[] = {[OUTCOME_CLEAN] = "clean",
                                     [OUTCOME_INCONCLUSIVE] = "inconclusive",
                                     [OUTCOME_GROWING] = "growing"};

const char *const finding_status_names[] = {[FINDING_GROWING] = "growing",
                                            [FINDING_UNSETTLED] = "bounded",
                                            [FINDING_IGNORED] = "ignored",
                                            [FINDING_BOUNDED] = "bounded",
                                            [FINDING_CHURN] = "churn"};

const char *const finding_kind_names[] = {
    [KIND_RETAINED] = "retained", [KIND_VM] = "vm",
    [KIND_NATIVE] = "native",     [KIND_MAPPING] = "mapping",
    [KIND_THREADS] = "threads",   [KIND_JIT] = "jit",
    [KIND_GARBAGE] = "garbage",   [KIND_FRAGMENTATION] = "fragmentation",
    [KIND_UNKNOWN] = "unknown"};

#define PART_RATE(key, part)                                                                       \
    {                                                                                              \
        key, MEMBER_RATE, offsetof(struct verdict, part_per_minute[part]), false                   \
    }

const struct member part_rate_members[] = {
    PART_RATE("heap_page_bytes", RSS_HEAP_PAGES),
    PART_RATE("malloc_used_bytes", RSS_MALLOC_USED),
    PART_RATE("malloc_free_bytes", RSS_MALLOC_FREE),
    PART_RATE("jit_bytes", RSS_JIT),
    PART_RATE("stack_bytes", RSS_STACKS),
    PART_RATE("file_bytes", RSS_FILES),
    PART_RATE("other_bytes", RSS_OTHER),
    {0},
};

const struct member limit_members[] = {
    NEEDED(cache_limit, name, MEMBER_TEXT),
    NEEDED(cache_limit, value, MEMBER_COUNT),
    NEEDED(cache_limit, in_bytes, MEMBER_FLAG),
    {0},
};

const struct member cause_members[] = {
    NEEDED(finding_cause, file, MEMBER_TEXT),
    NEEDED(finding_cause, line, MEMBER_SMALL),
    NEEDED(finding_cause, method, MEMBER_TEXT),
    {0},
};

const struct member summary_members[] = {
    NEEDED(verdict, ruby_version, MEMBER_TEXT),
    NEEDED(verdict, allocated, MEMBER_COUNT),
    NEEDED(verdict, profiled_processes, MEMBER_COUNT),
    NEEDED(verdict, growing_findings, MEMBER_COUNT),
    NEEDED(verdict, longest_pause_seconds, MEMBER_SECONDS),
    {0},
};

const struct member rss_members[] = {
    {"bytes_per_minute", MEMBER_RATE, offsetof(struct verdict, rss_per_minute), false},
    {"explained_bytes_per_minute", MEMBER_RATE, offsetof(struct verdict, explained_per_minute),
     false},
    {0},
};

const struct member size_members[] = {
    OPTIONAL(finding_size, bytes_per_minute, MEMBER_RATE),
    OPTIONAL(finding_size, objects_per_minute, MEMBER_RATE),
    OPTIONAL(finding_size, bytes, MEMBER_COUNT),
    OPTIONAL(finding_size, objects, MEMBER_COUNT),
    {0},
};

const struct member stack_frame_members[] = {
    NEEDED(profile_frame, method, MEMBER_TEXT),
    NEEDED(profile_frame, file, MEMBER_TEXT),
    NEEDED(profile_frame, line, MEMBER_SMALL),
    OPTIONAL(profile_frame, is_c, MEMBER_FLAG),
    {0},
};

const struct member process_members[] = {
    OPTIONAL(verdict_process, command, MEMBER_TEXT),
    OPTIONAL(verdict_process, idle, MEMBER_FLAG),
    OPTIONAL(verdict_process, allocated, MEMBER_COUNT),
    OPTIONAL(verdict_process, snapshots, MEMBER_COUNT),
    OPTIONAL(verdict_process, longest_snapshot_pause_seconds, MEMBER_SECONDS),
    OPTIONAL(verdict_process, rss_bytes_per_minute, MEMBER_RATE),
    {0},
};

const struct member holder_reading_members[] = {
    NEEDED(size_reading, seconds, MEMBER_SECONDS),
    NEEDED(size_reading, bytes, MEMBER_COUNT),
    {0},
};

const struct member process_reading_members[] = {
    NEEDED(size_reading, seconds, MEMBER_SECONDS),
    NEEDED(size_reading, anonymous_rss_bytes, MEMBER_COUNT),
    {"object_bytes", MEMBER_COUNT, offsetof(struct size_reading, bytes), true},
    {0},
};

uint64_t rss_part_bytes(const struct memory_parts *parts, enum rss_part part)
{
    const uint64_t bytes[] = {[RSS_HEAP_PAGES] = parts->heap_page_bytes,
                              [RSS_MALLOC_USED] = parts->malloc_used_bytes,
                              [RSS_MALLOC_FREE] = parts->malloc_free_bytes,
                              [RSS_JIT] = parts->jit_bytes,
                              [RSS_STACKS] = parts->stack_bytes,
                              [RSS_FILES] = parts->file_bytes,
                              [RSS_OTHER] = memory_parts_rest(parts)};
    return bytes[part];
}

void finding_deinit(struct finding *finding)
{
    VEC_EACH (history, &finding->histories)
        vec_deinit(&history->readings);
    vec_deinit(&finding->histories);
    vec_deinit(&finding->classes);
    vec_deinit(&finding->sites);
    vec_deinit(&finding->stack);
    vec_deinit(&finding->contexts);
    vec_deinit(&finding->details);
}

void verdict_deinit(struct verdict *verdict)
{
    VEC_EACH (finding, &verdict->findings)
        finding_deinit(finding);
    VEC_EACH (process, &verdict->processes)
        vec_deinit(&process->history.readings);
    vec_deinit(&verdict->findings);
    vec_deinit(&verdict->processes);
    vec_deinit(&verdict->notes);
    vec_deinit(&verdict->warnings);
    intern_deinit(&verdict->strings);
}
