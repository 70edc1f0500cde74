#include "memattach/probes/runs.h"
#include "memattach/probes/probes.h"
#include "memattach/protocol/context.h"

bool run_is_under_way(const struct attachment *attachment, uint32_t id)
{
    const struct memory *memory = &attachment_process(attachment)->memory;
    uint64_t state = attachment_probe(attachment, &context_probe)->state, index = id - 1;
    uint64_t context, stack, innermost, iseq, body;
    struct run run;
    return memory_word(memory,
                       state + offsetof(struct context_state, run_contexts) +
                           index * sizeof(context),
                       &context) &&
           context &&
           memory_read(memory, state + offsetof(struct context_state, runs) + index * sizeof(run),
                       &run, sizeof(run)) &&
           memory_word(memory, context + CONTEXT_STACK, &stack) && stack == run.stack &&
           memory_word(memory, context + CONTEXT_FRAME, &innermost) && innermost &&
           innermost <= run.frame && memory_word(memory, run.frame + FRAME_ISEQ, &iseq) &&
           (iseq == run.iseq || (memory_word(memory, iseq + ISEQ_BODY, &body) && body == run.body));
}
