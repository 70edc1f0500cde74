#include "memattach/base/scope.h"
#include "memattach/model/trace.h"

#include <string.h>

static int by_objects(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return a->objects != b->objects ? COMPARE(b->objects, a->objects) : strcmp(a->name, b->name);
}

static int by_bytes(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return a->allocated_bytes != b->allocated_bytes
               ? COMPARE(b->allocated_bytes, a->allocated_bytes)
               : by_objects(a, b);
}

static int by_retained(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return a->retained_bytes != b->retained_bytes ? COMPARE(b->retained_bytes, a->retained_bytes)
                                                  : by_objects(a, b);
}

void trace_summary_deinit(struct trace_summary *summary)
{
    vec_deinit(&summary->by_objects);
    vec_deinit(&summary->by_bytes);
    vec_deinit(&summary->by_retained);
}

struct error *trace_summary_init(struct trace_summary *summary, const struct trace *trace)
{
    summary->trace = trace;
    trace_sum(trace, &summary->sum);
    VEC_EACH (endpoint, &trace->endpoints.list) {
        if (!endpoint->requests)
            continue;
        TRY(VEC_PUSH(&summary->by_objects, *endpoint));
        TRY(VEC_PUSH(&summary->by_bytes, *endpoint));
        if (endpoint->retained)
            TRY(VEC_PUSH(&summary->by_retained, *endpoint));
    }
    VEC_SORT(&summary->by_objects, by_objects);
    VEC_SORT(&summary->by_bytes, by_bytes);
    VEC_SORT(&summary->by_retained, by_retained);
    return NULL;
}
