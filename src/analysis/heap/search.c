/* Finds the path that a person would give for each object. Edges are taken rank by rank, and within
 * a rank the cheapest path wins. A path that is made of names lasts, whereas the members of a
 * collection come and go with each request, so names are cheap. Nothing here depends on sizes or
 * addresses, which would let the choice change from one snapshot to the next. */
#include "memattach/analysis/paths.h"
#include "memattach/base/scope.h"
#include "memattach/model/source.h"

#include <string.h>

/* A Hash with more keys than this is data, not a record, and its small values are all alike. */
#define MOST_NAMED_KEYS 32
#define THREAD_SEARCH_DEPTH 3

enum rank {
    RANK_NAMED,
    RANK_HOOKS, /* at_exit blocks, finalizers and nameless globals */
    RANK_INTERNAL,
    RANK_CACHE,
    RANK_STACK,
    /* A stack often refers briefly to what a variable holds, and the variable tells more. */
    RANK_STACK_VALUE,
    RANK_MACHINE,
    RANKS
};

enum cost {
    COST_STORAGE = 0, /* to the buffer or table in which an object keeps its references */
    COST_NAME = 1,
    COST_CODE = 1,
    COST_LIBRARY = 2, /* to start at a module that is not the application's */
    COST_CAPTURE = 3, /* to the `self` or a local of a block */
    COST_MEMBER = 4,
    COST_THREAD_VARIABLE = 12,
    COST_LIMIT
};

/* An edge that waits for its turn; with HEAP_NONE, all the edges of a node. */
struct candidate {
    uint32_t from, edge;
};

struct candidates VEC(struct candidate);

/* What the search needs of a kind. */
struct role {
    const char *name; /* in the texts of the paths */
    enum rank rank;   /* of an edge to it, or for roots, of their unlabelled edges */
    bool has_stack, is_fiber, is_value, is_storage, is_method, is_cache, captures;
};

struct search {
    struct paths *paths;
    const struct heap *heap;
    uint32_t *path_of;
    struct VEC(uint32_t) reached;          /* nodes with a path, whose edges are still to be read */
    struct candidates by_cost[COST_LIMIT]; /* a ring, in which `cost` is the present */
    struct candidates by_rank[RANKS];
    size_t cost;
    enum rank rank;
    struct VEC(struct role) roles;
    struct VEC(const char *) labels;
    const char *stack_label;
};

static void search_deinit(struct search *search)
{
    vec_deinit(&search->reached);
    for (size_t i = 0; i < COST_LIMIT; i++)
        vec_deinit(&search->by_cost[i]);
    for (size_t i = 0; i < RANKS; i++)
        vec_deinit(&search->by_rank[i]);
    vec_deinit(&search->roles);
    vec_deinit(&search->labels);
}

static struct role role_of_roots(const char *name)
{
    static const struct {
        const char *root, *name;
        enum rank rank;
    } known[] = {
        {"global_variables", "(global variables)", RANK_NAMED},
        {"global_tbl", "(global variables)", RANK_HOOKS},
        {"end_proc", "(at_exit)", RANK_HOOKS},
        {"finalizers", "(finalizers)", RANK_HOOKS},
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
    bool is_code = kind->type == HEAP_ICLASS || heap_is_module(kind) ||
                   heap_is_struct(kind, "VM") || (kind->type == HEAP_IMEMO && !holds_variables);
    bool is_value =
        kind->type == HEAP_ARRAY || kind->type == HEAP_HASH || kind->type == HEAP_STRING;
    return (struct role){.name = kind->name,
                         .rank = is_code ? RANK_INTERNAL : RANK_NAMED,
                         .has_stack = heap_has_stack(kind),
                         .is_fiber = heap_is_struct(kind, "fiber"),
                         .is_value = is_value,
                         .is_storage = holds_variables || (is_value && kind->hidden),
                         .is_method = heap_is_imemo(kind, "ment"),
                         .is_cache = heap_is_inline_cache(kind),
                         .captures = heap_is_imemo(kind, "env") || heap_is_struct(kind, "proc") ||
                                     heap_is_struct(kind, "binding")};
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
    return VEC_PUSH(&search->reached, node);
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

static int compare_modules(const void *left, const void *right, void *heap)
{
    return strcmp(heap_kind_of(heap, *(const uint32_t *)left)->own_name,
                  heap_kind_of(heap, *(const uint32_t *)right)->own_name);
}

enum author {
    AUTHOR_UNKNOWN,
    AUTHOR_LIBRARY,
    AUTHOR_APPLICATION
};

static enum author author_of_methods(const struct search *search, uint32_t module)
{
    const struct heap *heap = search->heap;
    enum author author = AUTHOR_UNKNOWN;
    const char *latest = NULL;
    HEAP_EACH_EDGE (edge, heap, module) {
        bool is_own =
            role_at(search, edge->to)->is_method && heap_method_is_of(heap, edge->to, module);
        const struct heap_source *code = is_own ? heap_code_of(heap, edge->to) : NULL;
        if (!code || code->file == latest)
            continue;
        latest = code->file;
        enum source_origin origin = source_of(latest, "").origin;
        if (origin == SOURCE_APPLICATION)
            return AUTHOR_APPLICATION;
        author = origin == SOURCE_OTHER ? author : AUTHOR_LIBRARY;
    }
    return author;
}

static enum author author_of(const struct search *search, uint32_t module)
{
    enum author author = author_of_methods(search, module);
    HEAP_EACH_EDGE (edge, search->heap, module)
        if (edge->label == HEAP_CLASS_LABEL && heap_kind_of(search->heap, edge->to)->hidden) {
            enum author of_singleton = author_of_methods(search, edge->to);
            return MAX(author, of_singleton);
        }
    return author;
}

/* Where the application and a gem both have a name for an object, the reader knows the first. The
 * modules are sorted by name, so one with no methods finds its namespace judged already. */
static struct error *postpone_libraries(struct search *search)
{
    AUTO_FREE bool *is_library = NULL;
    TRY(ALLOCATE(is_library, search->paths->steps.count));
    size_t kept = 0;
    VEC_EACH (module, &search->reached) {
        uint32_t path = search->path_of[*module], outer = search->paths->steps.items[path].parent;
        enum author author = outer ? author_of(search, *module) : AUTHOR_APPLICATION;
        is_library[path] = author ? author == AUTHOR_LIBRARY : is_library[outer];
        if (is_library[path])
            TRY(VEC_PUSH(&search->by_cost[COST_LIBRARY], (struct candidate){*module, HEAP_NONE}));
        else
            search->reached.items[kept++] = *module;
    }
    search->reached.count = kept;
    return NULL;
}

/* A class that was removed or reloaded keeps its name, but that name no longer leads to it. */
static struct error *start_at_modules(struct search *search)
{
    const struct heap *heap = search->heap;
    uint32_t object = find_object_class(heap);
    if (object == HEAP_NONE)
        return NULL;
    TRY(start_at(search, object, 0, STEP_MODULE, "Object"));
    for (size_t i = 0; i < search->reached.count; i++) {
        uint32_t outer = search->reached.items[i];
        HEAP_EACH_EDGE (edge, heap, outer) {
            const struct heap_kind *inner = heap_kind_of(heap, edge->to);
            if (heap_is_module(inner) && search->path_of[edge->to] == HEAP_NONE &&
                (!edge->label || *search->labels.items[edge->label] == ':') &&
                is_nested(heap_kind_of(heap, outer)->own_name, inner->own_name))
                TRY(start_at(search, edge->to, search->path_of[outer], STEP_MODULE,
                             inner->own_name));
        }
    }
    VEC_SORT_WITH(&search->reached, compare_modules, (void *)heap);
    return postpone_libraries(search);
}

/* A thread's stack and locals move to its root Fiber once something has asked for that, as a
 * Monitor does to note its owner. They are still the thread's. It is the last Fiber that a thread
 * marks. */
static struct error *start_at_thread(struct search *search, uint32_t thread, uint32_t parent)
{
    TRY(start_at(search, thread, parent, STEP_THREAD, heap_kind_of(search->heap, thread)->name));
    uint32_t fiber = HEAP_NONE;
    HEAP_EACH_EDGE (edge, search->heap, thread)
        if (edge->label == HEAP_NO_LABEL && role_at(search, edge->to)->is_fiber)
            fiber = edge->to;
    if (fiber == HEAP_NONE || search->path_of[fiber] != HEAP_NONE)
        return NULL;
    search->path_of[fiber] = search->path_of[thread];
    return VEC_PUSH(&search->reached, fiber);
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
        if (heap_is_struct(kind, "VM/thread"))
            TRY(start_at_thread(search, edge->to, parent));
        else if (depth && (heap_is_struct(kind, "ractor") || heap_is_struct(kind, "VM")))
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
    if (edge->label == HEAP_CLASS_LABEL)
        return RANK_INTERNAL;
    if (edge->label != HEAP_NO_LABEL)
        return RANK_NAMED;
    if (source->has_stack)
        return target->is_fiber ? RANK_HOOKS : target->is_value ? RANK_STACK_VALUE : RANK_STACK;
    if (heap_kind_of(search->heap, from)->type == HEAP_ROOT)
        return MAX(source->rank, target->rank);
    if (source->is_cache || (target->is_method && !heap_method_is_of(search->heap, edge->to, from)))
        return RANK_CACHE;
    /* A class in a collection is data like any other. */
    enum heap_type type = heap_kind_of(search->heap, from)->type;
    bool in_collection = (type == HEAP_ARRAY || type == HEAP_HASH) &&
                         heap_is_module(heap_kind_of(search->heap, edge->to));
    return in_collection ? RANK_NAMED : target->rank;
}

static bool is_storage(const struct search *search, uint32_t from, const struct heap_edge *edge)
{
    return edge->label == HEAP_NO_LABEL && !role_at(search, from)->has_stack &&
           role_at(search, edge->to)->is_storage;
}

static enum cost cost_of(const struct search *search, uint32_t from, const struct heap_edge *edge)
{
    const struct role *source = role_at(search, from), *target = role_at(search, edge->to);
    if (edge->label > HEAP_CLASS_LABEL)
        return source->has_stack  ? COST_THREAD_VARIABLE
               : source->captures ? COST_CAPTURE
                                  : COST_NAME;
    if (is_storage(search, from, edge))
        return COST_STORAGE;
    bool is_code = source->rank == RANK_INTERNAL && target->rank == RANK_INTERNAL;
    return is_code ? COST_CODE : COST_MEMBER;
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

    bool is_part = kind->hidden || heap_is_buffer_of(heap, from, edge);
    if (role_at(search, from)->has_stack && edge->label == HEAP_NO_LABEL) {
        /* A thread has a root fiber only once something has asked for it. */
        is_part = role->is_fiber && !role_at(search, from)->is_fiber;
        step.label = search->stack_label;
        step.on_stack = true;
    }
    /* Some Rubies list the VM's own object among the globals. */
    if (heap_is_struct(kind, "VM"))
        return start_at(search, edge->to, 0, STEP_ROOT, role_of_roots("vm").name);
    if (is_part && unnamed)
        search->path_of[edge->to] = step.parent;
    else
        TRY(paths_extend(search->paths, step, &search->path_of[edge->to]));
    return VEC_PUSH(&search->reached, edge->to);
}

static struct error *offer(struct search *search, struct candidate candidate)
{
    const struct heap_edge *edge = &search->heap->edges.items[candidate.edge];
    if (search->path_of[edge->to] != HEAP_NONE)
        return NULL;
    enum rank rank = rank_of(search, candidate.from, edge);
    if (rank > search->rank)
        return VEC_PUSH(&search->by_rank[rank], candidate);
    enum cost cost = cost_of(search, candidate.from, edge);
    /* Storage is read at once, so that a copy's members come no later than an Array's own would. */
    if (cost == COST_STORAGE)
        return follow(search, candidate.from, edge);
    return VEC_PUSH(&search->by_cost[(search->cost + cost) % COST_LIMIT], candidate);
}

static struct error *read_reached(struct search *search)
{
    const struct heap *heap = search->heap;
    for (size_t i = 0; i < search->reached.count; i++) {
        uint32_t from = search->reached.items[i];
        HEAP_EACH_EDGE (edge, heap, from)
            TRY(offer(search, (struct candidate){from, (uint32_t)(edge - heap->edges.items)}));
    }
    search->reached.count = 0;
    return NULL;
}

/* Dijkstra's algorithm, with a queue for each cost. Of equal paths, the first that was offered
 * wins.
 */
static struct error *spread(struct search *search)
{
    VEC_EACH (candidate, &search->by_rank[search->rank])
        TRY(offer(search, *candidate));
    vec_deinit(&search->by_rank[search->rank]);
    TRY(read_reached(search));
    for (size_t idle = 0; idle < COST_LIMIT;) {
        struct candidates *due = &search->by_cost[++search->cost % COST_LIMIT];
        idle = due->count ? 0 : idle + 1;
        VEC_EACH (candidate, due) {
            const struct heap_edge *edges = search->heap->edges.items;
            if (candidate->edge == HEAP_NONE)
                TRY(VEC_PUSH(&search->reached, candidate->from));
            else if (search->path_of[edges[candidate->edge].to] == HEAP_NONE)
                TRY(follow(search, candidate->from, &edges[candidate->edge]));
            TRY(read_reached(search));
        }
        due->count = 0;
    }
    return NULL;
}

struct error *paths_assign(struct paths *paths, const struct heap *heap, uint32_t **path_of_node)
{
    TRY(heap_allocate_none(path_of_node, heap->nodes.count));
    AUTO(search_deinit) struct search search = {paths, heap, .path_of = *path_of_node};
    TRY(prepare(&search));
    TRY(start_at_modules(&search));
    TRY(start_at_roots(&search));
    for (search.rank = RANK_NAMED; search.rank < RANKS; search.rank++)
        TRY(spread(&search));
    return NULL;
}
