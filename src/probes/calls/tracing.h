/* What a session does differently for `memattach trace`. */
#pragma once

#include "memattach/protocol/trace.h"
#include "memattach/session/attachment.h"

/* trace_plan.c: these two stand on either side of the writing of the objects agent's stubs. */
MUST_CHECK struct error *tracing_place_agent(struct plan *plan, const struct settings *settings);
MUST_CHECK struct error *tracing_add_hooks(struct plan *plan);
/* Needs the process stopped, and its frames checked. */
void tracing_complete_plan(struct plan *plan, const struct tracee *tracee, uint64_t thread_pointer);

static inline struct trace_head *trace_head_of(const struct plan *plan)
{
    return (struct trace_head *)(plan->injection.code + plan_part("calls")->head);
}

static inline struct context_config *context_config_of(const struct plan *plan)
{
    return (struct context_config *)(plan->injection.code + plan_part("context")->head);
}

/* tracing.c: each of these does nothing unless the attachment is for a trace. */

/* Once the ring is mapped, with the process still stopped. */
MUST_CHECK struct error *tracing_start(struct attachment *attachment);
void tracing_read_usage(struct attachment *attachment);
/* With the attachment's lock. */
MUST_CHECK struct error *tracing_drain(struct attachment *attachment, bool last);
/* After the last drain. It adds the process to the trace. */
MUST_CHECK struct error *tracing_conclude(struct attachment *attachment);
