/* Reads saved profiles one item at a time, and checks every value. */
#include "../json/cursor.h"
#include "memattach/base/gzip.h"
#include "memattach/model/profile_schema.h"

#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/native.h"
#include "memattach/model/profile_file.h"

#include <string.h>

#define MOST_FILE_BYTES ((size_t)1 << 30) /* once it is unzipped */
#define NOT_A_PROFILE "this is not a profile as `memattach -o FILE.json` saves it"

static struct error *add_site(struct profile *profile, const json_t *item, struct profile_site site)
{
    TRY(counts_from_json(item, &site.counts));
    profile_counts_add(&profile->totals, &site.counts);
    if (!counts_are_within_limit(&profile->totals))
        return error_new("the counts add up to more than 2^60");
    size_t whole = profile->sites.count, i;
    TRY(VEC_PUSH(&profile->sites, site));

    /* Each context becomes a site of its own, right after the one that keeps the rest. */
    const json_t *part;
    json_array_foreach (json_object_get(item, "contexts"), i, part) {
        site.counts = (struct profile_counts){0};
        TRY(text_from_json(json_object_get(part, "name"), &profile->strings, &site.context));
        TRY(counts_from_json(part, &site.counts));
        if (!counts_include(&profile->sites.items[whole].counts, &site.counts))
            return error_new("its contexts add up to more than the site");
        counts_take(&profile->sites.items[whole].counts, &site.counts);
        TRY(VEC_PUSH(&profile->sites, site));
    }
    return NULL;
}

static struct error *read_context(struct profile *profile, const json_t *item)
{
    const char *kind = json_string_value(json_object_get(item, "kind"));
    struct profile_context context = {.is_job = kind && !strcmp(kind, "job")};
    TRY(members_from_json(context_members, item, &profile->strings, &context));
    return profile_add_context(profile, context);
}

static struct error *read_site(struct profile *profile, const json_t *item)
{
    struct profile_site site = {0};
    TRY(members_from_json(site_members, item, &profile->strings, &site));
    return add_site(profile, item, site);
}

static struct error *read_native_site(struct profile *native, const json_t *item)
{
    struct named_site {
        struct profile_site site;
        const char *library, *function;
    } named = {.library = "", .function = ""};
    static const struct member members[] = {
        {"file", MEMBER_TEXT, offsetof(struct named_site, site.file), true},
        {"line", MEMBER_SMALL, offsetof(struct named_site, site.line), true},
        {"library", MEMBER_TEXT, offsetof(struct named_site, library), true},
        {"function", MEMBER_TEXT, offsetof(struct named_site, function), true},
        {0},
    };
    TRY(members_from_json(members, item, &native->strings, &named));
    TRY(caller_class(native, named.library, named.function, &named.site.class_name));
    return add_site(native, item, named.site);
}

static struct error *read_frame(struct profile *profile, const json_t *item)
{
    struct profile_frame frame = {0};
    TRY(members_from_json(frame_members, item, &profile->strings, &frame));
    return VEC_PUSH(&profile->frames, frame);
}

static struct error *read_stack(struct profile *profile, const json_t *item)
{
    struct profile_stack stack = {0};
    TRY(members_from_json(stack_members, item, &profile->strings, &stack));
    TRY(counts_from_json(item, &stack.counts));
    if (json_object_get(item, "context"))
        TRY(text_from_json(json_object_get(item, "context"), &profile->strings,
                           &stack.saved_context));
    const json_t *list = json_object_get(item, "frames");
    if (!json_is_array(list))
        return error_new("\"frames\" is not a list");
    AUTO_FREE uint32_t *frames = NULL;
    TRY(ALLOCATE(frames, json_array_size(list)));
    size_t i;
    const json_t *index;
    json_array_foreach (list, i, index) {
        frames[i] = (uint32_t)json_integer_value(index);
        if (!json_is_integer(index) || frames[i] != json_integer_value(index))
            return error_new("\"frames\" holds something that is not an index");
    }
    TRY(intern(&profile->frame_lists, frames, i * sizeof(*frames), &stack.frames));
    return VEC_PUSH(&profile->stacks, stack);
}

static struct error *read_moment(struct profile *profile, const json_t *item)
{
    struct profile_moment moment = {0};
    TRY(members_from_json(moment_members, item, &profile->strings, &moment));
    return VEC_PUSH(&profile->timeline, moment);
}

static struct error *read_warning(struct profile *profile, const json_t *item)
{
    struct profile_warning warning = {0};
    TRY(members_from_json(warning_members, item, &profile->strings, &warning));
    return VEC_PUSH(&profile->warnings, warning);
}

/* "classes" only repeats what "sites" says, and so has no reader. */
static const struct list {
    const char *key;
    struct error *(*read)(struct profile *profile, const json_t *item);
    bool is_native;
} lists[] = {
    {"sites", read_site, false},         {"frames", read_frame, false},
    {"stacks", read_stack, false},       {"timeline", read_moment, false},
    {"warnings", read_warning, false},   {"classes", NULL, false},
    {"contexts", read_context, false},   {"native", read_native_site, true},
    {"native_frames", read_frame, true}, {"native_stacks", read_stack, true},
};

static struct error *read_list(struct json_cursor *cursor, const struct list *list,
                               struct profile *profile)
{
    if (list->is_native) {
        TRY(profile_add_native(profile));
        profile = profile->native;
    }
    for (size_t i = 0;; i++) {
        bool found = false;
        TRY(json_cursor_item(cursor, "[]", i, &found));
        if (!found)
            return NULL;
        json_auto_t *item = NULL;
        TRY(json_cursor_value(cursor, &item));
        if (list->read)
            TRY(error_prefix(list->read(profile, item), "in %s[%zu], ", list->key, i));
    }
}

static struct error *check_version(const json_t *version)
{
    if (json_integer_value(version) > FORMAT_VERSION)
        return error_new("the profile has format version %" JSON_INTEGER_FORMAT
                         ", and this memattach reads up to %d; use a newer one",
                         json_integer_value(version), FORMAT_VERSION);
    return json_integer_value(version) > 0 ? NULL
                                           : error_new("\"format_version\" is not a version");
}

/* Turns a stack's index among the file's sites into that of the site with its context. */
static struct error *link_stacks(struct profile *profile)
{
    AUTO(intern_deinit) struct intern_table keys = {0};
    AUTO(vec_deinit) struct VEC(uint32_t) sites = {0};
    uint64_t in_file = 0;
    for (uint32_t i = 0, id = 0; i < profile->sites.count; i++) {
        const char *context = profile->sites.items[i].context;
        in_file += !context;
        TRY(intern(&keys, (uint64_t[]){in_file - 1, (uintptr_t)context}, 2 * sizeof(uint64_t),
                   &id));
        if (id == sites.count)
            TRY(VEC_PUSH(&sites, i));
    }
    VEC_EACH (stack, &profile->stacks) {
        uint64_t key[] = {stack->site, (uintptr_t)stack->saved_context};
        uint32_t id = 0;
        bool is_known = intern_find(&keys, key, sizeof(key), &id) && id < sites.count;
        stack->site = is_known ? sites.items[id] : UINT32_MAX;
        stack->saved_context = NULL;
    }
    return NULL;
}

static struct error *check_stacks(struct profile *profile)
{
    TRY(link_stacks(profile));
    struct profile_counts sum = {0};
    VEC_EACH (stack, &profile->stacks) {
        size_t count;
        const uint32_t *frames = profile_stack_frames(profile, stack, &count);
        bool known = stack->site < profile->sites.count;
        for (size_t i = 0; i < count; i++)
            known &= frames[i] < profile->frames.count;
        if (!known)
            return error_new("stacks[%td] names a site or frame that is not there",
                             stack - profile->stacks.items);
        profile_counts_add(&sum, &stack->counts);
        if (!counts_are_within_limit(&sum))
            return error_new("the counts of the stacks add up to more than 2^60");
    }
    return NULL;
}

static struct error *read_totals(struct profile *profile, json_t *totals)
{
    static const struct member checks[] = {
        {"dropped", MEMBER_COUNT, offsetof(struct profile, dropped), false},
        {"vm_allocated", MEMBER_COUNT, offsetof(struct profile, vm_allocated), false},
        {0},
    };
    profile->vm_allocated_known = json_is_integer(json_object_get(totals, "vm_allocated"));
    if (json_is_null(json_object_get(totals, "vm_allocated")))
        json_object_del(totals, "vm_allocated");
    struct profile_counts stated = {0};
    TRY(counts_from_json(totals, &stated));
    TRY(members_from_json(checks, totals, &profile->strings, profile));
    if (stated.allocated == profile->totals.allocated && stated.live == profile->totals.live)
        return NULL;
    return profile_warn(profile, "edited",
                        "the file's totals are not the sum of its sites, so it was edited or "
                        "damaged; the totals here are those of the sites");
}

static struct error *read_native_description(struct profile *profile, const json_t *head)
{
    static const struct member dropped[] = {
        {"dropped", MEMBER_COUNT, offsetof(struct profile, dropped), false}, {0}};
    TRY(error_prefix(memory_from_json(json_object_get(head, "memory"), &profile->memory),
                     "in memory, "));
    if (!profile->native)
        return NULL;
    TRY(error_prefix(members_from_json(dropped, json_object_get(head, "native_totals"),
                                       &profile->native->strings, profile->native),
                     "in native_totals, "));
    TRY(error_prefix(check_stacks(profile->native), "among the native stacks, "));
    return profile_describe_native(profile);
}

static struct error *read_description(struct profile *profile, const json_t *head)
{
    static const struct member ruby[] = {
        {"version", MEMBER_TEXT, offsetof(struct profile, ruby_version), false}, {0}};
    if (!json_object_get(head, "sites") || !json_object_get(head, "totals"))
        return error_new(NOT_A_PROFILE ": it lacks \"sites\" or \"totals\"");
    TRY(members_from_json(profile_members, head, &profile->strings, profile));
    TRY(members_from_json(ruby, json_object_get(head, "ruby"), &profile->strings, profile));
    TRY(error_prefix(read_totals(profile, json_object_get(head, "totals")), "in totals, "));
    if (!profile->sample_rate)
        return error_new("\"sample_rate\" is 0, and must be at least 1");

    const json_t *overhead = json_object_get(head, "estimated_overhead");
    if (json_is_number(overhead))
        profile->estimated_overhead = json_number_value(overhead);
    const char *ending = json_string_value(json_object_get(head, "ending"));
    profile->ending = PROFILE_UNKNOWN_ENDING;
    for (size_t i = 0; ending && i < COUNT_OF(ending_names); i++)
        if (!strcmp(ending, ending_names[i]))
            profile->ending = (enum profile_ending)i;
    TRY(read_native_description(profile, head));
    return check_stacks(profile);
}

static struct error *read_profile(struct json_cursor *cursor, struct profile *profile, bool nested);

static struct error *read_processes(struct json_cursor *cursor, struct profile *sum)
{
    for (size_t i = 0;; i++) {
        bool found = false;
        TRY(json_cursor_item(cursor, "[]", i, &found));
        if (!found)
            return NULL;
        TRY(VEC_PUSH(&sum->processes, NULL));
        struct profile **process = &sum->processes.items[sum->processes.count - 1];
        TRY(profile_create(process));
        TRY(read_profile(cursor, *process, true));
    }
}

static bool is_kept(const char *key)
{
    static const char *const others[] = {"format_version",     "ruby",   "totals",       "ending",
                                         "estimated_overhead", "memory", "native_totals"};
    for (const struct member *member = profile_members; member->key; member++)
        if (!strcmp(key, member->key))
            return true;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (!strcmp(key, others[i]))
            return true;
    return false;
}

/* Lists go straight into the profile, and the other known members into `head`. */
static struct error *read_member(struct json_cursor *cursor, struct profile *profile, bool nested,
                                 json_t *head)
{
    json_auto_t *key_value = NULL, *value = NULL;
    TRY(json_cursor_key(cursor, &key_value));
    const char *key = json_string_value(key_value);
    if (json_object_get(head, key))
        return error_new("\"%s\" appears twice", key);
    if (!strcmp(key, "processes"))
        return nested ? error_new("a process has processes of its own")
                      : read_processes(cursor, profile);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (!strcmp(key, lists[i].key))
            return json_object_set(head, key, json_true()) ? error_no_memory()
                                                           : read_list(cursor, &lists[i], profile);
    TRY(json_cursor_value(cursor, &value));
    if (!strcmp(key, "format_version"))
        TRY(check_version(value));
    return is_kept(key) && json_object_set(head, key, value) ? error_no_memory() : NULL;
}

static struct error *read_profile(struct json_cursor *cursor, struct profile *profile, bool nested)
{
    json_auto_t *head = json_object();
    for (size_t i = 0;; i++) {
        bool found = false;
        TRY(json_cursor_item(cursor, "{}", i, &found));
        if (!found)
            break;
        TRY(read_member(cursor, profile, nested, head));
    }
    if (!nested && !json_object_get(head, "format_version"))
        return error_new(NOT_A_PROFILE ": it has no \"format_version\"");
    return read_description(profile, head);
}

static bool starts_with(const struct json_cursor *cursor, const char *prefix)
{
    return (size_t)(cursor->end - cursor->at) >= strlen(prefix) &&
           !memcmp(cursor->at, prefix, strlen(prefix));
}

static struct error *check_kind(struct json_cursor *cursor)
{
    static const char key[] = "\"format_version\"";
    if (starts_with(cursor, UTF8_MARK))
        cursor->at += strlen(UTF8_MARK);
    if (starts_with(cursor, "\xff\xfe") || starts_with(cursor, "\xfe\xff"))
        return error_new("the file is in UTF-16 or UTF-32; convert it to UTF-8, as with iconv");
    if (!json_cursor_has_more(cursor))
        return error_new("the file is empty");
    size_t size = (size_t)(cursor->end - cursor->at);
    if (*cursor->at == '{' && memmem(cursor->at, size, key, strlen(key)))
        return NULL;
    if (*cursor->at == '{' && !memchr(cursor->at, '}', size))
        return error_new("the file ends before any profile does, so it is truncated");
    return error_new(NOT_A_PROFILE "; text, pprof, collapsed, speedscope, and the JSON of `trace`, "
                                   "`explain`, `diff` and `why` cannot be read back");
}

struct error *profiles_parse(const char *text, size_t size, struct profile_list *profiles)
{
    struct json_cursor cursor = {text, text, text + size};
    TRY(check_kind(&cursor));
    while (json_cursor_has_more(&cursor)) {
        AUTO(profile_release) struct profile *profile = NULL;
        TRY(profile_create(&profile));
        struct error *error = read_profile(&cursor, profile, false);
        if (error)
            return error_prefix(error, "line %zu: ", json_cursor_line(&cursor));
        TRY(VEC_PUSH(profiles, profile));
        profile = NULL;
    }
    return NULL;
}

struct error *profiles_load(gzFile file, size_t file_size, struct profile_list *profiles)
{
    AUTO(vec_deinit) struct text_buffer text = {0};
    if (file_size <= MOST_FILE_BYTES)
        TRY(gzip_read_text(file, MOST_FILE_BYTES, &text));
    if (MAX(file_size, text.count) > MOST_FILE_BYTES)
        return error_new("it is over the limit of %zu MiB for a profile", MOST_FILE_BYTES >> 20);
    return profiles_parse(text.items, text.count, profiles);
}
