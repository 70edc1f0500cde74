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

/* A C method has the file and line of its caller. */
static bool is_c_frame(const struct wait_fact *wait, size_t index)
{
    const struct heap_frame *at = &wait->frames[index];
    return index + 1 < wait->depth && at->file == at[1].file && at->line == at[1].line &&
           !strstr(at->method, " in ");
}

static struct finding_cause application_line(const struct judge *judge,
                                             const struct wait_fact *wait)
{
    for (size_t i = 0; i < wait->depth; i++) {
        const struct heap_frame *at = &wait->frames[i];
        if (!is_c_frame(wait, i) && source_is_application(at->file, judge->verdict->directory))
            return (struct finding_cause){at->file, (uint32_t)at->line, at->method};
    }
    return (struct finding_cause){0};
}

/* Threads that queue for a lock stand at a line which its owner has gone through. */
static const struct wait_fact *lock_owner(const struct judge *judge, const struct wait_fact *wait)
{
    size_t depth = wait->depth - is_c_frame(wait, 0);
    VEC_EACH (other, &objects_at(judge, judge->objects.clock.count - 1)->census.facts.waits)
        if (other->depth > wait->depth && other->fact.count < wait->fact.count &&
            !memcmp(other->frames + other->depth - depth, wait->frames + wait->depth - depth,
                    depth * sizeof(*wait->frames)))
            return other;
    return NULL;
}

struct error *describe_wait(struct judge *judge, struct finding *finding)
{
    const struct wait_fact *wait = finding->wait;
    const char *directory = judge->verdict->directory;
    struct finding_cause begun = finding->cause;
    if (wait->start_file && (!begun.file || source_is_application(wait->start_file, directory)))
        begun = (struct finding_cause){wait->start_file, wait->start_line, ""};
    TRY(finding_add_detail(judge->verdict, finding, "%lu %s%s in `%s` at %s:%lu.", wait->fact.count,
                           wait->is_fiber ? "Fiber" : "Thread",
                           wait->fact.count == 1 ? " waits" : "s wait", wait->frames->method,
                           short_path(judge, wait->frames->file), wait->frames->line));
    if (begun.file)
        TRY(finding_add_detail(judge->verdict, finding, "They start at %s:%u.",
                               short_path(judge, begun.file), begun.line));
    const struct wait_fact *owner = lock_owner(judge, wait);
    if (owner)
        TRY(finding_add_detail(judge->verdict, finding,
                               "They seem to wait for one that has got further, and is in `%s` at "
                               "%s:%lu.",
                               owner->frames->method, short_path(judge, owner->frames->file),
                               owner->frames->line));
    if (owner && !application_line(judge, wait).file)
        wait = owner;
    if (application_line(judge, wait).file)
        finding->cause = application_line(judge, wait);
    else if (begun.file && source_is_application(begun.file, directory))
        finding->cause = begun;
    finding->stack.count = 0;
    for (size_t i = 0; i < wait->depth; i++) {
        const struct heap_frame *at = &wait->frames[i];
        TRY(VEC_PUSH(&finding->stack,
                     (struct profile_frame){at->method, at->method, at->file, (uint32_t)at->line,
                                            is_c_frame(wait, i)}));
    }
    return NULL;
}
