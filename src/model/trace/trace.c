#include "memattach/model/trace.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/counts.h"

#include <string.h>

/* The most requests that may wait for a slow output. */
#define UNWRITTEN_LIMIT 16384

struct error *trace_create(struct trace **trace, bool wants_requests)
{
    *trace = calloc(1, sizeof(**trace));
    if (!*trace)
        return error_no_memory();
    (*trace)->wants_requests = wants_requests;
    pthread_mutex_init(&(*trace)->lock, NULL);
    return profile_create(&(*trace)->notes);
}

void trace_release(struct trace **trace)
{
    if (!*trace)
        return;
    vec_deinit(&(*trace)->processes);
    vec_deinit(&(*trace)->unwritten);
    endpoints_deinit(&(*trace)->endpoints);
    profile_release(&(*trace)->notes);
    pthread_mutex_destroy(&(*trace)->lock);
    free(*trace);
    *trace = NULL;
}

static void add_words(void *sum, const void *more, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)sum)[i] += ((const uint64_t *)more)[i];
}

void trace_counts_add(struct trace_counts *sum, const struct trace_counts *counts)
{
    uint64_t longest = MAX(sum->gc.longest, counts->gc.longest);
    add_words(sum, counts, sizeof(*sum));
    sum->gc.longest = longest;
}

uint64_t trace_objects(const struct trace_counts *counts)
{
    uint64_t objects = 0;
    for (size_t type = 0; type < OBJECT_TYPES; type++)
        objects += counts->objects[type];
    return objects;
}

struct meter trace_queries(const struct trace_counts *counts)
{
    struct meter sum = group_total(GROUP_MYSQL, counts), more = group_total(GROUP_POSTGRES, counts);
    add_words(&sum, &more, sizeof(sum));
    return sum;
}

static struct error *add_request(struct trace *trace, struct trace_request *request)
{
    const struct trace_span *span = &request->span;
    struct meter queries = trace_queries(&span->counts);
    struct endpoint *endpoint;
    AUTO_FREE char *name =
        request->name ? text_to_utf8(request->name, strlen(request->name)) : NULL;
    TRY(name ? endpoints_find_name(&trace->endpoints, name, &endpoint)
             : endpoints_find_route(&trace->endpoints, request->line, request->line_length, true,
                                    &endpoint));
    request->name = endpoint->name;
    endpoint->is_job = request->is_job;
    endpoint->allocated_bytes += request->allocated_bytes;
    endpoint->largest_peak_bytes = MAX(endpoint->largest_peak_bytes, request->peak_bytes);
    endpoint->requests++;
    endpoint->objects += trace_objects(&span->counts);
    endpoint->malloc_bytes += group_total(GROUP_MEMORY, &span->counts).bytes;
    endpoint->queries += queries.calls;
    endpoint->misses_queries |= !clients_watch_all_queries(span->clients);
    endpoint->has_unwatched_client |= clients_miss_queries(span->clients);
    endpoint->query_seconds += trace_seconds(queries.ticks);
    endpoint->gc_seconds += trace_seconds(span->counts.gc.ticks);
    endpoint->seconds += span->seconds;
    endpoint->longest_seconds = MAX(endpoint->longest_seconds, span->seconds);

    trace->requests++;
    if (trace->unwritten.count < UNWRITTEN_LIMIT)
        return VEC_PUSH(&trace->unwritten, *request);
    trace->unlisted_requests++;
    return NULL;
}

struct error *trace_add_request(struct trace *trace, const struct trace_request *request)
{
    struct trace_request masked = *request;
    if (!trace->shows_secrets)
        masked.line_length = request_line_mask(masked.line, masked.line_length);
    pthread_mutex_lock(&trace->lock);
    struct error *error = add_request(trace, &masked);
    pthread_mutex_unlock(&trace->lock);
    return error;
}

static int by_end(const void *left, const void *right)
{
    const struct trace_span *a = left, *b = right;
    return COMPARE(a->started_at + a->seconds, b->started_at + b->seconds);
}

void trace_take_requests(struct trace *trace, struct trace_requests *requests)
{
    struct trace_requests emptied = {requests->items, 0, requests->capacity};
    pthread_mutex_lock(&trace->lock);
    *requests = trace->unwritten;
    trace->unwritten = emptied;
    pthread_mutex_unlock(&trace->lock);
    VEC_SORT(requests, by_end);
}

static void add_survivors(struct endpoints *endpoints, const struct profile_site *site)
{
    uint32_t id;
    if (!site->counts.live || !site->context ||
        !intern_find(&endpoints->names, site->context, strlen(site->context), &id))
        return;
    struct endpoint *endpoint = &endpoints->list.items[id];
    uint64_t survivors = counts_survivors(&site->counts);
    endpoint->live += site->counts.live;
    endpoint->retained += survivors;
    endpoint->retained_bytes +=
        (uint64_t)((double)(site->counts.live_bytes + site->counts.live_buffer_bytes) *
                   (double)survivors / (double)site->counts.live);
}

/* A profile's other warnings are about objects that a trace does not follow. */
static struct error *adopt_warnings(struct trace *trace, const struct profile *profile)
{
    static const char *const adopted[] = {"cut_short",     "workers",       "missing_processes",
                                          "bytes_dropped", "bytes_partial", "bytes_uncounted"};
    VEC_EACH (warning, &profile->warnings)
        for (size_t i = 0; i < COUNT_OF(adopted); i++)
            if (!strcmp(warning->code, adopted[i]))
                TRY(profile_warn(trace->notes, adopted[i], "%s", warning->message));
    if (!profile->dropped)
        return NULL;
    return profile_warn(
        trace->notes, "dropped",
        "%lu allocations and frees were dropped because memattach fell behind, so what "
        "each endpoint retains is uncertain. The other counts are exact.",
        profile->dropped);
}

static struct error *warn_about_requests(struct trace *trace, const struct trace_counts *counts)
{
    if (!trace->requests)
        return profile_warn(
            trace->notes, "no_requests",
            "No Rack request was seen, and no job: no method named `call` and no lambda ran "
            "with a Hash that has REQUEST_METHOD and PATH_INFO, and none of the application's "
            "named `perform`. %s",
            trace_objects(counts) ? "Is this the process that serves them, and did any arrive?"
                                  : "Ruby was idle all the time.");
    if (trace->unlisted_requests)
        TRY(profile_warn(trace->notes, "unlisted_requests",
                         "%lu requests are in the summary but not in the list, because the output "
                         "was too slow.",
                         trace->unlisted_requests));
    if (counts->gc.runs < 2 * trace->processes.count)
        TRY(profile_warn(trace->notes, "few_gcs",
                         "An object counts as retained after two GCs, and too few ran to tell what "
                         "the endpoints retain. Trace for longer."));
    return NULL;
}

static struct error *warn_about_clients(struct trace *trace, struct clients clients)
{
    const struct client *client;
    for (size_t i = 0; (client = clients_unwatched(clients, i)); i++)
        TRY(profile_warn(trace->notes, "unwatched_client",
                         "The %s client is loaded, but its %s are not watched, so no count "
                         "includes them.",
                         client->name, client->group == GROUP_MEMCACHE ? "commands" : "queries"));
    return NULL;
}

struct error *trace_conclude(struct trace *trace, const struct profile *profile)
{
    VEC_EACH (site, &profile->sites)
        add_survivors(&trace->endpoints, site);
    TRY(adopt_warnings(trace, profile));
    struct trace_process sum;
    trace_sum(trace, &sum);
    TRY(warn_about_clients(trace, sum.span.clients));
    return trace->wants_requests ? warn_about_requests(trace, &sum.span.counts) : NULL;
}

void trace_sum(const struct trace *trace, struct trace_process *sum)
{
    *sum = trace->processes.count ? trace->processes.items[0] : (struct trace_process){0};
    struct trace_span *span = &sum->span;
    for (size_t i = 1; i < trace->processes.count; i++) {
        const struct trace_process *process = &trace->processes.items[i];
        double end =
            MAX(span->started_at + span->seconds, process->span.started_at + process->span.seconds);
        span->started_at = MIN(span->started_at, process->span.started_at);
        span->seconds = end - span->started_at;
        trace_counts_add(&span->counts, &process->span.counts);
        add_words(&span->usage, &process->span.usage, sizeof(span->usage));
        span->clients.hooked |= process->span.clients.hooked;
        span->clients.loaded |= process->span.clients.loaded;
        span->clients.lacks_ruby_files |= process->span.clients.lacks_ruby_files;
        sum->vm_allocated += process->vm_allocated;
        sum->major_gcs += process->major_gcs;
        sum->rss_before += process->rss_before;
        sum->rss_after += process->rss_after;
        sum->longest_pause_seconds =
            MAX(sum->longest_pause_seconds, process->longest_pause_seconds);
    }
}
