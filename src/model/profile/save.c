/* Writes a profile as JSON, one site at a time. */
#include "memattach/base/scope.h"
#include "memattach/model/profile_file.h"
#include "memattach/model/profile_schema.h"

#include <math.h>
#include <string.h>

struct site_order {
    const struct profile *profile;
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

static int compare_sites(const void *left, const void *right, void *context)
{
    const struct site_order *by = context;
    const struct profile_site *sites = by->profile->sites.items;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int result = counts_compare(&sites[a].counts, &sites[b].counts, by->order);
    return result ? result : COMPARE(a, b);
}

/* `positions` gets the place of each site in the file. */
static struct error *write_sites(struct json_stream *stream, const struct profile *profile,
                                 bool is_native, enum rows_order order, uint32_t *positions)
{
    AUTO_FREE uint32_t *sorted = NULL;
    TRY(ALLOCATE(sorted, profile->sites.count));
    for (uint32_t i = 0; i < profile->sites.count; i++)
        sorted[i] = i;
    qsort_r(sorted, profile->sites.count, sizeof(*sorted), compare_sites,
            &(struct site_order){profile, order});
    json_stream_open(stream, is_native ? "native" : "sites", '[');
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const struct profile_site *site = &profile->sites.items[sorted[i]];
        positions[sorted[i]] = i;
        json_t *name = is_native ? native_site_to_json(site) : members_to_json(site_members, site);
        json_stream_put(stream, NULL, with_counts(name, &site->counts));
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
    stack.site = positions[stack.site];
    return json_with(with_counts(members_to_json(stack_members, &stack), &stack.counts), "frames",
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
