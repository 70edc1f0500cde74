#include "memattach/base/scope.h"
#include "memattach/model/source.h"
#include "survey.h"

#include <string.h>

#define MOST_LOCALS_NAMED 6
#define MOST_CAPTURE_EDGES 1000
#define LOCAL_PREFIX "local "
#define LEAST_BUFFER_BYTES 1024
#define SLICE_PART 3 /* slices use at most 1 in this many of a buffer's items */
#define ELEMENT_BYTES 8
#define LIMIT_REACH 3 /* steps from a cache to the collection that has its entries */
#define LEAST_LIMIT_IN_BYTES (1 << 20)
/* A cache counts the bytes of its values, but not those of the objects that wrap them. */
#define BYTE_LIMIT_SLACK 4
#define ENTRY_LIMIT_SLACK 2
#define LEAST_PART 3 /* a fact that matters explains at least 1 byte in this many */

static struct error *keep(const struct survey *survey, const char *text, const char **copy)
{
    return text ? intern_string(&survey->paths->texts, text, copy) : NULL;
}

/* The links of a chain share a path, and hold each other. */
static void count_in(const struct survey *survey, struct fact *fact, uint32_t node)
{
    fact->count++;
    fact->bytes = MIN(fact->bytes + survey->bytes_held[node], survey->bytes_below[fact->path]);
}

/* A Proc refers to the variables of its own scope, and those to the variables of the next. */
static void put_locals(FILE *out, const struct heap *heap, uint32_t proc)
{
    size_t named = 0, read = 0;
    for (uint32_t scope = proc, outer; scope != HEAP_NONE; scope = outer) {
        outer = HEAP_NONE;
        HEAP_EACH_EDGE (edge, heap, scope) {
            const char *label = intern_key(&heap->labels, edge->label);
            if (read++ == MOST_CAPTURE_EDGES)
                return;
            if (heap_is_imemo(heap_kind_of(heap, edge->to), "env") && edge->to != scope)
                outer = edge->to;
            if (strncmp(label, LOCAL_PREFIX, strlen(LOCAL_PREFIX)) != 0)
                continue;
            if (named == MOST_LOCALS_NAMED) {
                (void)fputs(", ...", out);
                return;
            }
            (void)fprintf(out, "%s%s", named++ ? ", " : "", label + strlen(LOCAL_PREFIX));
        }
    }
}

static struct error *note_captures(const struct survey *survey, uint32_t proc,
                                   struct block_fact *block)
{
    const struct heap *heap = survey->heap;
    HEAP_EACH_EDGE (edge, heap, proc) {
        const struct heap_kind *kind = heap_kind_of(heap, edge->to);
        if (!strcmp(intern_key(&heap->labels, edge->label), "self"))
            TRY(keep(survey, *kind->own_name ? kind->own_name : kind->name, &block->self_class));
    }
    AUTO_FREE char *locals = NULL;
    size_t size;
    FILE *out = open_memstream(&locals, &size);
    if (!out)
        return error_no_memory();
    put_locals(out, heap, proc);
    return fclose(out) || !locals ? error_no_memory() : keep(survey, locals, &block->locals);
}

static struct error *find_blocks(const struct survey *survey, struct facts *facts)
{
    const struct heap *heap = survey->heap;
    AUTO(intern_deinit) struct intern_table keys = {0};
    for (uint32_t node = 0; heap->sources.count && node < heap->root; node++) {
        bool is_proc = survey->is_end[node] && heap_is_struct(heap_kind_of(heap, node), "proc");
        const struct heap_source *code = is_proc ? heap_code_of(heap, node) : NULL;
        if (!code)
            continue;
        uint64_t key[] = {survey->path_of[node], (uintptr_t)code->file, code->line};
        uint32_t id = 0;
        TRY(intern(&keys, key, sizeof(key), &id));
        if (id == facts->blocks.count) {
            struct block_fact block = {.fact.path = survey->path_of[node], .line = code->line};
            TRY(keep(survey, code->file, &block.file));
            TRY(note_captures(survey, node, &block));
            TRY(VEC_PUSH(&facts->blocks, block));
        }
        count_in(survey, &facts->blocks.items[id].fact, node);
    }
    return NULL;
}

/* How many items of each node are needed: all, if anything refers to it but to share its contents.
 * What only a stack needs is soon let go. */
static void measure_needs(const struct survey *survey, uint32_t *needed)
{
    const struct heap *heap = survey->heap;
    for (uint32_t from = 0; from < heap->root; from++) {
        uint32_t path = survey->path_of[from];
        if (path == HEAP_NONE || heap_has_stack(heap_kind_of(heap, from)) ||
            survey->paths->steps.items[path].on_stack)
            continue;
        HEAP_EACH_EDGE (edge, heap, from) {
            uint64_t more =
                heap_is_buffer_of(heap, from, edge) ? heap->nodes.items[from].length : UINT32_MAX;
            needed[edge->to] = (uint32_t)MIN(needed[edge->to] + more, UINT32_MAX);
        }
    }
}

/* The buffer that a slice keeps alive for little, or HEAP_NONE. */
static uint32_t wasted_buffer(const struct survey *survey, const uint32_t *needed, uint32_t slice)
{
    const struct heap *heap = survey->heap;
    if (survey->is_end[slice] && heap_kind_of(heap, slice)->shared)
        HEAP_EACH_EDGE (edge, heap, slice) {
            const struct heap_node *buffer = &heap->nodes.items[edge->to];
            if (heap_is_buffer_of(heap, slice, edge) && buffer->bytes >= LEAST_BUFFER_BYTES &&
                survey->path_of[edge->to] == survey->path_of[slice] &&
                MAX(needed[edge->to], heap->nodes.items[slice].length) <=
                    buffer->length / SLICE_PART)
                return edge->to;
        }
    return HEAP_NONE;
}

static struct error *find_slices(const struct survey *survey, struct facts *facts)
{
    const struct heap *heap = survey->heap;
    AUTO_FREE uint32_t *needed = NULL;
    AUTO_FREE bool *counted = NULL;
    AUTO(intern_deinit) struct intern_table keys = {0};
    TRY(ALLOCATE(needed, heap->nodes.count));
    TRY(ALLOCATE(counted, heap->nodes.count));
    measure_needs(survey, needed);
    for (uint32_t node = 0; node < heap->root; node++) {
        uint32_t buffer = wasted_buffer(survey, needed, node), path = survey->path_of[node], id = 0;
        if (buffer == HEAP_NONE)
            continue;
        TRY(intern(&keys, &path, sizeof(path), &id));
        if (id == facts->slices.count)
            TRY(VEC_PUSH(
                &facts->slices,
                (struct slice_fact){.fact.path = path,
                                    .is_text = heap_kind_of(heap, node)->type == HEAP_STRING}));
        struct slice_fact *slices = &facts->slices.items[id];
        slices->fact.count++;
        slices->fact.bytes += counted[buffer] ? 0 : heap->nodes.items[buffer].bytes;
        slices->own_bytes +=
            (uint64_t)heap->nodes.items[node].length * (slices->is_text ? 1 : ELEMENT_BYTES);
        counted[buffer] = true;
        if (!slices->file)
            TRY(keep(survey, heap_site_of(heap, heap->nodes.items[node].site, &slices->line),
                     &slices->file));
    }
    return NULL;
}

static struct error *keep_frames(const struct survey *survey, uint32_t list, struct wait_fact *wait)
{
    size_t size = intern_key_size(&survey->heap->frame_lists, list);
    const struct heap_frame *original = intern_key(&survey->heap->frame_lists, list);
    AUTO_FREE struct heap_frame *frames = NULL;
    wait->depth = size / sizeof(*frames);
    TRY(ALLOCATE(frames, wait->depth));
    for (size_t i = 0; i < wait->depth; i++) {
        frames[i].line = original[i].line;
        TRY(keep(survey, original[i].file, &frames[i].file));
        TRY(keep(survey, original[i].method, &frames[i].method));
    }
    uint32_t id = 0;
    TRY(intern(&survey->paths->texts, frames, size, &id));
    wait->frames = intern_key(&survey->paths->texts, id);
    return NULL;
}

static struct error *find_waits(const struct survey *survey, struct facts *facts)
{
    const struct heap *heap = survey->heap;
    AUTO(intern_deinit) struct intern_table keys = {0};
    VEC_EACH (stack, &heap->stacks) {
        if (!survey->is_end[stack->node])
            continue;
        uint32_t key[] = {survey->path_of[stack->node], stack->frames}, id = 0;
        TRY(intern(&keys, key, sizeof(key), &id));
        if (id == facts->waits.count) {
            const struct heap_source *start = heap_source_of(heap, stack->node);
            struct wait_fact wait = {.fact.path = key[0],
                                     .is_fiber =
                                         heap_is_struct(heap_kind_of(heap, stack->node), "fiber"),
                                     .start_line = start ? start->line : 0};
            TRY(keep(survey, start ? start->file : NULL, &wait.start_file));
            TRY(keep_frames(survey, stack->frames, &wait));
            TRY(VEC_PUSH(&facts->waits, wait));
        }
        /* What a thread holds varies with its work, and its stack is what it costs. */
        struct fact *fact = &facts->waits.items[id].fact;
        fact->count++;
        fact->bytes += survey->bytes_below[key[0]] / survey->census->totals.items[key[0]].ends;
    }
    return NULL;
}

/* "Size" means bytes to some caches and entries to others. */
static bool is_in_bytes(const struct heap_limit *limit, const char *class_name)
{
    if (strstr(limit->name, "bytes"))
        return true;
    return strstr(limit->name, "size") &&
           (strstr(class_name, "ActiveSupport::Cache") ||
            (limit->value >= LEAST_LIMIT_IN_BYTES && limit->value % 1024 == 0));
}

static struct error *find_limits(const struct survey *survey, struct facts *facts)
{
    VEC_EACH (limit, &survey->heap->limits) {
        if (!survey->is_end[limit->node])
            continue;
        uint32_t path = survey->path_of[limit->node], *number = &facts->chief[path][FACT_LIMIT];
        if (!*number) {
            struct limit_fact fact = {
                .fact.path = path,
                .in_bytes = is_in_bytes(limit, survey->paths->steps.items[path].name)};
            TRY(keep(survey, limit->name, &fact.name));
            TRY(VEC_PUSH(&facts->limits, fact));
            *number = (uint32_t)facts->limits.count;
        }
        struct limit_fact *fact = &facts->limits.items[*number - 1];
        fact->value = MIN(fact->value + limit->value, UINT64_MAX / 2 / BYTE_LIMIT_SLACK);
        count_in(survey, &fact->fact, limit->node);
    }
    return NULL;
}

/* `items` are facts of one kind, each of `size` bytes. */
static void choose_chiefs(const struct survey *survey, enum fact_kind kind, const void *items,
                          size_t count, size_t size)
{
    uint32_t(*chief)[FACT_KINDS] = survey->census->facts.chief;
    for (uint32_t i = 0; i < count; i++) {
        const struct fact *fact = (const void *)((const char *)items + i * size);
        for (uint32_t path = fact->path; path; path = survey->paths->steps.items[path].parent) {
            uint32_t number = chief[path][kind];
            const struct fact *rival =
                number ? (const void *)((const char *)items + (number - 1) * size) : NULL;
            if (rival && rival->bytes >= fact->bytes)
                break;
            chief[path][kind] = i + 1;
        }
    }
}

#define CHOOSE_CHIEFS(survey, kind, vec)                                                           \
    choose_chiefs(survey, kind, (vec)->items, (vec)->count, sizeof(*(vec)->items))

struct error *survey_facts(const struct survey *survey)
{
    struct facts *facts = &survey->census->facts;
    TRY(ALLOCATE(facts->chief, survey->census->totals.count));
    TRY(find_blocks(survey, facts));
    TRY(find_slices(survey, facts));
    TRY(find_waits(survey, facts));
    CHOOSE_CHIEFS(survey, FACT_BLOCK, &facts->blocks);
    CHOOSE_CHIEFS(survey, FACT_SLICE, &facts->slices);
    CHOOSE_CHIEFS(survey, FACT_WAIT, &facts->waits);
    return find_limits(survey, facts);
}

void facts_deinit(struct facts *facts)
{
    vec_deinit(&facts->blocks);
    vec_deinit(&facts->slices);
    vec_deinit(&facts->waits);
    vec_deinit(&facts->limits);
    free(facts->chief);
    facts->chief = NULL;
}

/* A limit says nothing of a collection that has outgrown it, or of one of the cache's entries. */
static const struct limit_fact *limit_over(const struct census *census, const struct paths *paths,
                                           uint32_t holder)
{
    const struct path_total *total = &census->totals.items[holder];
    uint32_t path = holder;
    for (int steps = 0; steps < LIMIT_REACH && !census->facts.chief[path][FACT_LIMIT]; steps++) {
        const struct step *step = &paths->steps.items[path];
        const struct path_total *above = &census->totals.items[step->parent];
        if (step->kind != STEP_OBJECT || step->is_text || above->length > above->ends)
            return NULL;
        path = step->parent;
    }
    uint32_t number = census->facts.chief[path][FACT_LIMIT];
    if (!number)
        return NULL;
    const struct limit_fact *limit = &census->facts.limits.items[number - 1];
    bool is_outgrown = limit->in_bytes ? limit->fact.bytes > limit->value * BYTE_LIMIT_SLACK
                                       : total->length > limit->value * ENTRY_LIMIT_SLACK;
    return is_outgrown ? NULL : limit;
}

struct holder_facts census_facts(const struct census *census, const struct paths *paths,
                                 uint32_t path)
{
    const struct facts *facts = &census->facts;
    if (!facts->chief || path >= census->totals.count)
        return (struct holder_facts){0};
    const uint32_t *chief = facts->chief[path];
    return (struct holder_facts){
        chief[FACT_BLOCK] ? &facts->blocks.items[chief[FACT_BLOCK] - 1] : NULL,
        chief[FACT_SLICE] ? &facts->slices.items[chief[FACT_SLICE] - 1] : NULL,
        chief[FACT_WAIT] ? &facts->waits.items[chief[FACT_WAIT] - 1] : NULL,
        limit_over(census, paths, path)};
}

struct holder_facts facts_that_matter(struct holder_facts facts, uint64_t bytes)
{
    if (facts.block && facts.block->fact.bytes < bytes / LEAST_PART)
        facts.block = NULL;
    if (facts.slices && facts.slices->fact.bytes < bytes / LEAST_PART)
        facts.slices = NULL;
    if (facts.wait && facts.wait->fact.bytes < bytes / LEAST_PART)
        facts.wait = NULL;
    return facts;
}

const struct heap_frame *wait_application_frame(const struct wait_fact *wait)
{
    for (size_t i = 0; i < wait->depth; i++)
        if (source_of(wait->frames[i].file, "").origin == SOURCE_APPLICATION)
            return &wait->frames[i];
    return wait->frames;
}
