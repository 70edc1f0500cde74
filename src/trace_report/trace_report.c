#include "formats.h"

#include <string.h>

struct error *trace_report_requests(FILE *file, const struct trace_requests *requests,
                                    bool is_first, const struct report_options *options)
{
    if (options->format != REPORT_JSON)
        return write_requests_text(file, requests, is_first, options);
    VEC_EACH (request, requests)
        TRY(write_request_json(file, request));
    return NULL;
}

static int by_objects(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return a->objects != b->objects ? COMPARE(b->objects, a->objects) : strcmp(a->name, b->name);
}

static int by_retained(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return a->retained_bytes != b->retained_bytes ? COMPARE(b->retained_bytes, a->retained_bytes)
                                                  : by_objects(a, b);
}

static void summary_deinit(struct summary *summary)
{
    vec_deinit(&summary->by_objects);
    vec_deinit(&summary->by_retained);
}

struct error *trace_report_summary(FILE *file, const struct trace *trace,
                                   const struct report_options *options)
{
    AUTO(summary_deinit) struct summary summary = {.trace = trace};
    trace_sum(trace, &summary.sum);
    VEC_EACH (endpoint, &trace->endpoints.list) {
        if (endpoint->requests)
            TRY(VEC_PUSH(&summary.by_objects, *endpoint));
        if (endpoint->requests && endpoint->retained)
            TRY(VEC_PUSH(&summary.by_retained, *endpoint));
    }
    VEC_SORT(&summary.by_objects, by_objects);
    VEC_SORT(&summary.by_retained, by_retained);
    return (options->format == REPORT_JSON ? write_summary_json
                                           : write_summary_text)(file, &summary, options);
}
