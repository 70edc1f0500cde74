#pragma once

#include "memattach/base/scope.h"
#include "memattach/trace_report/trace_report.h"

/* Copies of those that have had requests. */
struct endpoint_list VEC(struct endpoint);

struct summary {
    const struct trace *trace;
    struct trace_process sum;
    struct endpoint_list by_objects, by_retained; /* the second without those that retain nothing */
};

static inline size_t endpoints_shown(const struct endpoint_list *list,
                                     const struct report_options *options)
{
    return options->top ? MIN(options->top, list->count) : list->count;
}

/* Calls that had not returned at the end, or never did. */
static inline uint64_t unfinished(const struct meter *meter)
{
    return meter->calls > meter->returns ? meter->calls - meter->returns : 0;
}

MUST_CHECK struct error *write_request_json(FILE *file, const struct trace_request *request);
MUST_CHECK struct error *write_summary_json(FILE *file, const struct summary *summary,
                                            const struct report_options *options);
MUST_CHECK struct error *write_requests_text(FILE *file, const struct trace_requests *requests,
                                             bool is_first, const struct report_options *options);
MUST_CHECK struct error *write_summary_text(FILE *file, const struct summary *summary,
                                            const struct report_options *options);
