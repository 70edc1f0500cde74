/* Writes a profile as JSON, one site at a time. */
#include "memattach/base/scope.h"
#include "memattach/model/places.h"
#include "memattach/model/profile_file.h"
#include "memattach/model/profile_schema.h"

#include <math.h>
#include <string.h>

struct place_order {
    const struct places *places;
    enum rows_order order;
};

static json_t *with_counts(json_t *object, const struct profile_counts *counts)
{
    return json_joined(object, counts_to_json(counts));
}

static void write_description(struct json_stream *stream, const struct profile *profile)
{
    json_stream_put(stream, "format_version", json_integer(FORMAT_VERSION));
    json_stream_put(stream, "ruby", json_pack("{ss}", "version", profile->ruby_version));
    json_stream_put_members(stream, members_to_json(profile_members, profile));
    json_stream_put(stream, "ending", json_string(ending_names[profile->ending]));
    bool overhead_known = isfinite(profile->estimated_overhead) && profile->estimated_overhead >= 0;
    json_stream_put(stream, "estimated_overhead",
                    overhead_known ? json_real(profile->estimated_overhead) : json_null());
    json_stream_put(stream, "estimated",
                    json_pack("{sbsbsb}", "counts", profile->sample_rate > 1, "bytes",
                              profile->sample_rate > 1 || profile->totals.byte_samples, "stacks",
                              profile->sample_rate > 1 || profile->stack_rate > 1));

    JSON_STREAM_LIST(stream, "warnings", warning, &profile->warnings,
                     members_to_json(warning_members, warning));

    json_t *checks =
        json_pack("{soso}", "dropped", json_count(profile->dropped), "vm_allocated",
                  profile->vm_allocated_known ? json_count(profile->vm_allocated) : json_null());
    json_stream_put(stream, "totals", json_joined(counts_to_json(&profile->totals), checks));
}

static int compare_classes(const void *left, const void *right, void *order)
{
    const struct profile_site *a = left, *b = right;
    int result = counts_compare(&a->counts, &b->counts, *(enum rows_order *)order);
    return result ? result : strverscmp(a->class_name, b->class_name);
}

static struct error *write_classes(struct json_stream *stream, const struct profile *profile,
                                   enum rows_order order)
{
    AUTO(intern_deinit) struct intern_table names = {0};
    AUTO(vec_deinit) struct VEC(struct profile_site) sums = {0};
    VEC_EACH (site, &profile->sites) {
        uint32_t id = 0;
        TRY(intern(&names, site->class_name, strlen(site->class_name), &id));
        if (id == sums.count)
            TRY(VEC_PUSH(&sums, (struct profile_site){.class_name = site->class_name}));
        profile_counts_add(&sums.items[id].counts, &site->counts);
    }
    VEC_SORT_WITH(&sums, compare_classes, &order);
    JSON_STREAM_LIST(stream, "classes", sum, &sums,
                     with_counts(json_pack("{ss}", "class", sum->class_name), &sum->counts));
    return NULL;
}

static int compare_contexts(const void *left, const void *right)
{
    const struct profile_site *a = left, *b = right;
    int result = counts_compare(&a->counts, &b->counts, ROWS_MOST_ALLOCATED_BYTES);
    return result ? result : strverscmp(a->context, b->context);
}

static json_t *context_to_json(const struct profile *profile, const struct profile_site *sum)
{
    const struct profile_context *known = profile_find_context(profile, sum->context);
    struct profile_context context =
        known ? *known : (struct profile_context){.name = sum->context};
    return with_counts(json_joined(json_pack("{ss}", "kind", context.is_job ? "job" : "request"),
                                   members_to_json(context_members, &context)),
                       &sum->counts);
}

static struct error *write_contexts(struct json_stream *stream, const struct profile *profile)
{
    AUTO(intern_deinit) struct intern_table names = {0};
    AUTO(vec_deinit) struct VEC(struct profile_site) sums = {0};
    for (size_t i = 0; i < profile->contexts.count + profile->sites.count; i++) {
        struct profile_site site =
            i < profile->sites.count
                ? profile->sites.items[i]
                : (struct profile_site){.context =
                                            profile->contexts.items[i - profile->sites.count].name};
        uint32_t id = 0;
        if (!site.context)
            continue;
        TRY(intern(&names, site.context, strlen(site.context), &id));
        if (id == sums.count)
            TRY(VEC_PUSH(&sums, (struct profile_site){.context = site.context}));
        profile_counts_add(&sums.items[id].counts, &site.counts);
    }
    VEC_SORT(&sums, compare_contexts);
    JSON_STREAM_LIST(stream, "contexts", sum, &sums, context_to_json(profile, sum));
    return NULL;
}

static int compare_places(const void *left, const void *right, void *context)
{
    const struct place_order *by = context;
    const struct place *places = by->places->list.items;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int result = counts_compare(&places[a].counts, &places[b].counts, by->order);
    return result ? result : COMPARE(a, b);
}

/* There are many of these, and most of their counts are 0. */
static json_t *part_to_json(const struct profile_site *site)
{
    json_t *json = with_counts(json_pack("{ss}", "name", site->context), &site->counts), *value;
    const char *key;
    void *next;
    json_object_foreach_safe(json, next, key, value)
    {
        bool is_needed = !strcmp(key, "allocated") || !strcmp(key, "freed") || !strcmp(key, "live");
        if (json_is_integer(value) && !json_integer_value(value) && !is_needed)
            json_object_del(json, key);
    }
    return json;
}

static json_t *place_to_json(const struct profile *profile, const struct places *places,
                             const struct place *place, bool is_native)
{
    const struct profile_site *sites = profile->sites.items, *first = &sites[place->first_site];
    json_t *json =
        with_counts(is_native ? native_site_to_json(first) : members_to_json(site_members, first),
                    &place->counts);
    json_t *parts = json_array();
    for (uint32_t i = place->first_site; i != NO_SITE_INDEX; i = places->next_site[i])
        if (sites[i].context)
            parts = json_appended(parts, part_to_json(&sites[i]));
    if (!parts || json_array_size(parts))
        return json_with(json, "contexts", parts);
    json_decref(parts);
    return json;
}

/* In a file, a site has all of its contexts. `positions` gets the place of each there. */
static struct error *write_sites(struct json_stream *stream, const struct profile *profile,
                                 bool is_native, enum rows_order order, uint32_t *positions)
{
    AUTO(places_deinit) struct places places = {0};
    AUTO_FREE uint32_t *sorted = NULL;
    TRY(places_init(&places, profile));
    TRY(ALLOCATE(sorted, places.list.count));
    for (uint32_t i = 0; i < places.list.count; i++)
        sorted[i] = i;
    qsort_r(sorted, places.list.count, sizeof(*sorted), compare_places,
            &(struct place_order){&places, order});
    json_stream_open(stream, is_native ? "native" : "sites", '[');
    for (uint32_t i = 0; i < places.list.count; i++) {
        const struct place *place = &places.list.items[sorted[i]];
        for (uint32_t site = place->first_site; site != NO_SITE_INDEX;
             site = places.next_site[site])
            positions[site] = i;
        json_stream_put(stream, NULL, place_to_json(profile, &places, place, is_native));
    }
    json_stream_close(stream, ']');
    return NULL;
}

static json_t *stack_to_json(const struct profile *profile, struct profile_stack stack,
                             const uint32_t *positions)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, &stack, &count);
    json_t *indexes = json_array();
    for (size_t i = 0; i < count; i++)
        indexes = json_appended(indexes, json_count(frames[i]));
    const char *context = profile->sites.items[stack.site].context;
    stack.site = positions[stack.site];
    json_t *json = with_counts(members_to_json(stack_members, &stack), &stack.counts);
    return json_with(context ? json_with(json, "context", json_string(context)) : json, "frames",
                     indexes);
}

static struct error *write_sites_and_stacks(struct json_stream *stream,
                                            const struct profile *profile, bool is_native,
                                            enum rows_order order)
{
    AUTO_FREE uint32_t *positions = NULL;
    TRY(ALLOCATE(positions, profile->sites.count));
    TRY(write_sites(stream, profile, is_native, order, positions));

    JSON_STREAM_LIST(stream, is_native ? "native_frames" : "frames", frame, &profile->frames,
                     members_to_json(frame_members, frame));

    JSON_STREAM_LIST(stream, is_native ? "native_stacks" : "stacks", stack, &profile->stacks,
                     stack_to_json(profile, *stack, positions));
    return NULL;
}

static struct error *write_native(struct json_stream *stream, const struct profile *native)
{
    json_stream_put(
        stream, "native_totals",
        with_counts(json_pack("{so}", "dropped", json_count(native->dropped)), &native->totals));
    return write_sites_and_stacks(stream, native, true, ROWS_MOST_BYTES);
}

static struct error *write_tables(struct json_stream *stream, const struct profile *profile,
                                  enum rows_order order)
{
    write_description(stream, profile);
    TRY(write_classes(stream, profile, order));
    TRY(write_contexts(stream, profile));
    TRY(write_sites_and_stacks(stream, profile, false, order));
    if (profile->memory.rss_bytes)
        json_stream_put(stream, "memory", memory_to_json(&profile->memory));
    if (profile->native)
        TRY(write_native(stream, profile->native));

    JSON_STREAM_LIST(stream, "timeline", moment, &profile->timeline,
                     members_to_json(moment_members, moment));
    return NULL;
}

struct error *profile_save(FILE *file, const struct profile *profile, enum rows_order order)
{
    struct json_stream stream = {.file = file};
    json_stream_open(&stream, NULL, '{');
    TRY(write_tables(&stream, profile, order));
    if (profile->processes.count) {
        json_stream_open(&stream, "processes", '[');
        VEC_EACH (process, &profile->processes) {
            json_stream_open(&stream, NULL, '{');
            TRY(write_tables(&stream, *process, order));
            json_stream_close(&stream, '}');
        }
        json_stream_close(&stream, ']');
    }
    return json_stream_end_report(&stream);
}
