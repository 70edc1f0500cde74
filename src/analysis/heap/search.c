/* A breadth-first search from the roots that postpones the least informative edges. */
#include "memattach/analysis/paths.h"
#include "memattach/base/scope.h"

#include <string.h>

/* A Hash with more keys than this is data, not a record, and its small values are all alike. */
#define MOST_NAMED_KEYS 32
#define THREAD_SEARCH_DEPTH 3

enum rank {
    RANK_NAMED,
    RANK_THREADS,
    RANK_INTERNAL,
    RANK_STACK,
    /* A stack often refers briefly to what a variable holds, and the variable tells more. */
    RANK_STACK_VALUE,
    RANK_MACHINE,
    RANKS
};

struct postponed {
    uint32_t from, edge;
};

/* What the search needs of a kind. */
struct role {
    const char *name; /* in the texts of the paths */
    enum rank rank;   /* of an edge to it, or for roots, of their unlabelled edges */
    bool has_stack, is_fiber, is_value;
};

struct search {
    struct paths *paths;
    const struct heap *heap;
    uint32_t *path_of;
    struct VEC(uint32_t) queue;
    struct VEC(struct postponed) later[RANKS];
    struct VEC(struct role) roles;
    struct VEC(const char *) labels;
    const char *stack_label;
};

static void search_deinit(struct search *search)
{
    vec_deinit(&search->queue);
    for (size_t i = 0; i < RANKS; i++)
        vec_deinit(&search->later[i]);
    vec_deinit(&search->roles);
    vec_deinit(&search->labels);
}

static bool is_struct(const struct heap_kind *kind, const char *name)
{
    return kind->type == HEAP_DATA && !strcmp(kind->detail, name);
}

static struct role role_of_roots(const char *name)
{
    static const struct {
        const char *root, *name;
        enum rank rank;
    } known[] = {
        {"global_variables", "(global variables)", RANK_NAMED},
        {"global_tbl", "(global variables)", RANK_THREADS},
        {"end_proc", "(at_exit)", RANK_THREADS},
        {"finalizers", "(finalizers)", RANK_THREADS},
        {"global_symbols", "(Symbol table)", RANK_INTERNAL},
        {"global_list", "(C globals)", RANK_INTERNAL},
        {"machine_context", "(machine stack)", RANK_MACHINE},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!strcmp(name, known[i].root))
            return (struct role){.name = known[i].name, .rank = known[i].rank};
    return (struct role){.name = "(VM)", .rank = RANK_INTERNAL};
}

static struct role role_of(const struct heap_kind *kind)
{
    if (kind->type == HEAP_ROOT)
        return role_of_roots(kind->own_name);
    bool holds_variables = !strcmp(kind->detail, "env") || !strcmp(kind->detail, "fields");
    bool is_code = kind->type == HEAP_ICLASS || heap_is_module(kind) || is_struct(kind, "VM") ||
                   (kind->type == HEAP_IMEMO && !holds_variables);
    return (struct role){
        kind->name, is_code ? RANK_INTERNAL : RANK_NAMED,
        is_struct(kind, "VM/thread") || is_struct(kind, "fiber"), is_struct(kind, "fiber"),
        kind->type == HEAP_ARRAY || kind->type == HEAP_HASH || kind->type == HEAP_STRING};
}

static struct error *prepare(struct search *search)
{
    struct intern_table *texts = &search->paths->texts;
    VEC_EACH (kind, &search->heap->kinds) {
        struct role role = role_of(kind);
        TRY(intern_string(texts, role.name, &role.name));
        TRY(VEC_PUSH(&search->roles, role));
    }
    for (uint32_t id = 0; id < search->heap->labels.entries.count; id++) {
        const char *label;
        TRY(intern_string(texts, intern_key(&search->heap->labels, id), &label));
        TRY(VEC_PUSH(&search->labels, label));
    }
    return intern_string(texts, PATHS_STACK_LABEL, &search->stack_label);
}

static const struct role *role_at(const struct search *search, uint32_t node)
{
    return &search->roles.items[search->heap->nodes.items[node].kind];
}

static struct error *start_at(struct search *search, uint32_t node, uint32_t parent,
                              enum step_kind kind, const char *name)
{
    struct step step = {parent, kind, search->labels.items[HEAP_NO_LABEL],
                        .on_stack = role_at(search, node)->rank == RANK_MACHINE};
    TRY(intern_string(&search->paths->texts, name, &step.name));
    TRY(paths_extend(search->paths, step, &search->path_of[node]));
    return VEC_PUSH(&search->queue, node);
}

/* Up to 2.7, the singleton class of a plain object is called Object too. */
static uint32_t find_object_class(const struct heap *heap)
{
    uint32_t found = HEAP_NONE, most = 0;
    for (uint32_t node = 0; node < heap->root; node++) {
        const struct heap_kind *kind = heap_kind_of(heap, node);
        uint32_t edges = heap_edges_end(heap, node) - heap->nodes.items[node].first_edge;
        if (kind->type == HEAP_CLASS && edges > most && !strcmp(kind->own_name, "Object")) {
            found = node;
            most = edges;
        }
    }
    return found;
}

static bool is_nested(const char *outer, const char *inner)
{
    size_t length = strlen(outer);
    if (!strncmp(inner, outer, length) && !strncmp(inner + length, "::", 2))
        return !strchr(inner + length + 2, ':');
    return *inner && !strcmp(outer, "Object") && !strchr(inner, ':');
}

/* A class that was removed or reloaded keeps its name, but that name no longer leads to it. */
static struct error *start_at_modules(struct search *search)
{
    const struct heap *heap = search->heap;
    uint32_t object = find_object_class(heap);
    if (object == HEAP_NONE)
        return NULL;
    TRY(start_at(search, object, 0, STEP_MODULE, "Object"));
    for (size_t i = 0; i < search->queue.count; i++) {
        uint32_t outer = search->queue.items[i];
        HEAP_EACH_EDGE (edge, heap, outer) {
            const struct heap_kind *inner = heap_kind_of(heap, edge->to);
            if (heap_is_module(inner) && search->path_of[edge->to] == HEAP_NONE &&
                (!edge->label || *search->labels.items[edge->label] == ':') &&
                is_nested(heap_kind_of(heap, outer)->own_name, inner->own_name))
                TRY(start_at(search, edge->to, search->path_of[outer], STEP_MODULE,
                             inner->own_name));
        }
    }
    return NULL;
}

/* The VM and its Ractors list the living threads. They are roots, whoever else refers to them. */
static struct error *start_at_threads(struct search *search, uint32_t node, uint32_t parent,
                                      int depth, bool *seen)
{
    HEAP_EACH_EDGE (edge, search->heap, node) {
        const struct heap_kind *kind = heap_kind_of(search->heap, edge->to);
        if (seen[edge->to] || kind->type != HEAP_DATA)
            continue;
        seen[edge->to] = true;
        if (is_struct(kind, "VM/thread"))
            TRY(start_at(search, edge->to, parent, STEP_THREAD, kind->name));
        else if (depth && (is_struct(kind, "ractor") || is_struct(kind, "VM")))
            TRY(start_at_threads(search, edge->to, parent, depth - 1, seen));
    }
    return NULL;
}

static struct error *start_at_roots(struct search *search)
{
    const struct heap *heap = search->heap;
    AUTO_FREE bool *seen = NULL;
    struct step threads = {.kind = STEP_ROOT, .label = search->labels.items[HEAP_NO_LABEL]};
    uint32_t parent = 0;
    TRY(ALLOCATE(seen, heap->nodes.count));
    TRY(intern_string(&search->paths->texts, "(threads)", &threads.name));
    TRY(paths_extend(search->paths, threads, &parent));
    search->path_of[heap->root] = 0;
    HEAP_EACH_EDGE (edge, heap, heap->root) {
        TRY(start_at(search, edge->to, 0, STEP_ROOT, role_at(search, edge->to)->name));
        if (!strcmp(heap_kind_of(heap, edge->to)->own_name, "vm"))
            TRY(start_at_threads(search, edge->to, parent, THREAD_SEARCH_DEPTH, seen));
    }
    return NULL;
}

static enum rank rank_of(const struct search *search, uint32_t from, const struct heap_edge *edge)
{
    const struct role *source = role_at(search, from), *target = role_at(search, edge->to);
    bool from_thread = search->paths->steps.items[search->path_of[from]].kind == STEP_THREAD;
    if (edge->label == HEAP_CLASS_LABEL)
        return RANK_INTERNAL;
    if (edge->label != HEAP_NO_LABEL)
        return from_thread ? RANK_THREADS : RANK_NAMED;
    if (source->has_stack)
        return target->is_fiber ? RANK_THREADS : target->is_value ? RANK_STACK_VALUE : RANK_STACK;
    if (heap_kind_of(search->heap, from)->type == HEAP_ROOT)
        return MAX(source->rank, target->rank);
    /* A class in a collection is data like any other. */
    enum heap_type type = heap_kind_of(search->heap, from)->type;
    bool in_collection = (type == HEAP_ARRAY || type == HEAP_HASH) &&
                         heap_is_module(heap_kind_of(search->heap, edge->to));
    return in_collection ? RANK_NAMED : target->rank;
}

static struct error *follow(struct search *search, uint32_t from, const struct heap_edge *edge)
{
    const struct heap *heap = search->heap;
    const struct heap_kind *source = heap_kind_of(heap, from), *kind = heap_kind_of(heap, edge->to);
    const struct role *role = role_at(search, edge->to);
    struct step step = {search->path_of[from], STEP_OBJECT, search->labels.items[edge->label],
                        role->name, .is_text = kind->type == HEAP_STRING};
    bool unnamed = edge->label <= HEAP_CLASS_LABEL;
    if (source->type == HEAP_HASH && !unnamed && *step.label == '[' &&
        heap->nodes.items[from].length > MOST_NAMED_KEYS &&
        (step.is_text || heap->nodes.items[edge->to].length <= MOST_NAMED_KEYS))
        step.label = search->labels.items[HEAP_NO_LABEL];

    bool is_part = kind->hidden || (source->shared && source->type == kind->type);
    if (role_at(search, from)->has_stack && edge->label == HEAP_NO_LABEL) {
        /* A thread has a root fiber only once something has asked for it. */
        is_part = role->is_fiber && !role_at(search, from)->is_fiber;
        step.label = search->stack_label;
        step.on_stack = true;
    }
    /* Some Rubies list the VM's own object among the globals. */
    if (is_struct(kind, "VM"))
        return start_at(search, edge->to, 0, STEP_ROOT, role_of_roots("vm").name);
    if (is_part && unnamed)
        search->path_of[edge->to] = step.parent;
    else
        TRY(paths_extend(search->paths, step, &search->path_of[edge->to]));
    return VEC_PUSH(&search->queue, edge->to);
}

static struct error *spread(struct search *search, enum rank rank)
{
    const struct heap *heap = search->heap;
    VEC_EACH (item, &search->later[rank])
        if (search->path_of[heap->edges.items[item->edge].to] == HEAP_NONE)
            TRY(follow(search, item->from, &heap->edges.items[item->edge]));
    vec_deinit(&search->later[rank]);
    for (size_t i = 0; i < search->queue.count; i++) {
        uint32_t from = search->queue.items[i];
        HEAP_EACH_EDGE (edge, heap, from) {
            if (search->path_of[edge->to] != HEAP_NONE)
                continue;
            enum rank needed = rank_of(search, from, edge);
            struct postponed item = {from, (uint32_t)(edge - heap->edges.items)};
            TRY(needed <= rank ? follow(search, from, edge)
                               : VEC_PUSH(&search->later[needed], item));
        }
    }
    search->queue.count = 0;
    return NULL;
}

struct error *paths_assign(struct paths *paths, const struct heap *heap, uint32_t **path_of_node)
{
    TRY(heap_allocate_none(path_of_node, heap->nodes.count));
    AUTO(search_deinit) struct search search = {paths, heap, .path_of = *path_of_node};
    TRY(prepare(&search));
    TRY(start_at_modules(&search));
    TRY(start_at_roots(&search));
    for (enum rank rank = RANK_NAMED; rank < RANKS; rank++)
        TRY(spread(&search, rank));
    return NULL;
}
