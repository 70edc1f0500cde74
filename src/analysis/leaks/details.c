/* Puts a snapshot's facts about a holder into its finding. */
#include "judge.h"
#include "memattach/model/source.h"

#include <string.h>

static const char *short_path(const struct judge *judge, const char *file)
{
    return source_of(file, judge->verdict->directory).short_path;
}

static struct error *describe_block(struct judge *judge, struct finding *finding,
                                    const struct block_fact *block)
{
    const char *self = "";
    if (block->self_class)
        TRY(verdict_text(judge->verdict, &self, "self (%s)%s", block->self_class,
                         *block->locals ? " and " : ""));
    finding->keeps_blocks = true;
    return finding_add_detail(
        judge->verdict, finding, "It keeps Procs of the block at %s:%u%s%s%s.",
        short_path(judge, block->file), block->line,
        *self || *block->locals ? ", which captures " : "", self, block->locals);
}

static struct error *describe_slices(struct judge *judge, struct finding *finding,
                                     const struct slice_fact *slices)
{
    finding->keeps_slices = true;
    return finding_add_detail(judge->verdict, finding,
                              "It keeps slices, and each keeps alive the whole %s that it was cut "
                              "from, which is %lu times its size.",
                              slices->is_text ? "String" : "Array",
                              slices->fact.bytes / MAX(slices->own_bytes, 1));
}

struct error *describe_holder(struct judge *judge, struct finding *finding,
                              const struct growth_holder *holder)
{
    struct holder_facts facts = facts_that_matter(
        holder->facts, (uint64_t)MAX(finding_gain(finding, &judge->objects.clock), 0));
    if (facts.limit)
        finding->limit =
            (struct cache_limit){facts.limit->name, facts.limit->value, facts.limit->in_bytes};
    if (facts.block && finding->kind != KIND_THREADS)
        TRY(describe_block(judge, finding, facts.block));
    if (facts.slices)
        TRY(describe_slices(judge, finding, facts.slices));
    VEC_EACH (sharer, &holder->sharers) {
        AUTO_FREE char *name =
            paths_describe_edge(&judge->evidence->paths, sharer->path, sharer->label);
        TRY(name ? finding_add_detail(judge->verdict, finding, "Its entries are also held by %s.",
                                      name)
                 : error_no_memory());
    }
    return NULL;
}

struct error *describe_wait(struct judge *judge, struct finding *finding)
{
    const struct wait_fact *wait = finding->wait;
    const char *directory = judge->verdict->directory, *start = "";
    struct finding_cause begun = finding->cause, waiting = {0};
    if (wait->start_file && (!begun.file || source_is_application(wait->start_file, directory)))
        begun = (struct finding_cause){wait->start_file, wait->start_line, ""};
    if (begun.file)
        TRY(verdict_text(judge->verdict, &start, " They start at %s:%u.",
                         short_path(judge, begun.file), begun.line));
    finding->stack.count = 0;
    for (const struct heap_frame *at = wait->frames; at < wait->frames + wait->depth; at++) {
        /* A C method has the file and line of its caller. */
        bool is_c = at + 1 < wait->frames + wait->depth && at->file == at[1].file &&
                    at->line == at[1].line && !strstr(at->method, " in ");
        TRY(VEC_PUSH(&finding->stack, (struct profile_frame){at->method, at->method, at->file,
                                                             (uint32_t)at->line, is_c}));
        if (!waiting.file && !is_c && source_is_application(at->file, directory))
            waiting = (struct finding_cause){at->file, (uint32_t)at->line, at->method};
    }
    if (waiting.file || (begun.file && source_is_application(begun.file, directory)))
        finding->cause = waiting.file ? waiting : begun;
    return finding_add_detail(judge->verdict, finding, "%lu %s%s in `%s` at %s:%lu.%s",
                              wait->fact.count, wait->is_fiber ? "Fiber" : "Thread",
                              wait->fact.count == 1 ? " waits" : "s wait", wait->frames->method,
                              short_path(judge, wait->frames->file), wait->frames->line, start);
}
