#include "memattach/analysis/why.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/class_names.h"

#include <string.h>

#define MOST_NEAR_NAMES 5

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

enum why_target why_target_of(const char *target)
{
    const char *colon = strrchr(target, ':');
    if (!strncasecmp(target, "0x", 2) && is_made_of(target + 2, "0123456789abcdefABCDEF"))
        return WHY_ADDRESS;
    return colon && colon > target && is_made_of(colon + 1, "0123456789") ? WHY_SITE : WHY_CLASS;
}

static bool is_tail(const char *tail, size_t tail_size, const char *path, size_t size)
{
    return tail_size <= size && !memcmp(path + size - tail_size, tail, tail_size) &&
           (tail_size == size || path[size - tail_size - 1] == '/');
}

/* Ruby has a script's path as it was typed, which may be shorter than the user's. */
static bool is_site(const struct heap *heap, uint32_t site, const char *target)
{
    uint32_t line;
    const char *file = heap_site_of(heap, site, &line), *colon = strrchr(target, ':');
    target += strncmp(target, "./", 2) ? 0 : 2;
    size_t size = (size_t)(colon - target);
    return line == strtoull(colon + 1, NULL, 10) &&
           (is_tail(target, size, file, strlen(file)) || is_tail(file, strlen(file), target, size));
}

static bool is_class(const struct heap_kind *kind, const char *name)
{
    return !strcmp(kind->name, name) || !strcmp(class_plain_name(kind->name), name);
}

/* A flag for each kind, or for each site: whether it matches. Malloc'ed, or null. */
static bool *find_wanted(const struct why *why)
{
    const struct heap *heap = why->heap;
    size_t count = why->kind == WHY_SITE ? heap->sites.entries.count : heap->kinds.count;
    bool *wanted = calloc(count + 1, sizeof(*wanted));
    const char *name = why->target + (strncmp(why->target, "::", 2) ? 0 : 2);
    for (uint32_t i = 0; wanted && i < count; i++)
        wanted[i] = why->kind == WHY_SITE ? is_site(heap, i, why->target)
                                          : is_class(&heap->kinds.items[i], name);
    return wanted;
}

static struct error *find_near_names(struct why *why)
{
    VEC_EACH (kind, &why->heap->kinds) {
        bool is_new = why->near_names.count < MOST_NEAR_NAMES && kind->type != HEAP_ROOT;
        VEC_EACH (name, &why->near_names)
            is_new &= *name != kind->name;
        if (is_new && strcasestr(kind->name, why->target))
            TRY(VEC_PUSH(&why->near_names, kind->name));
    }
    return NULL;
}

static struct error *add_object(struct why *why, struct intern_table *keys, uint32_t node,
                                uint32_t path)
{
    const struct heap_node *object = &why->heap->nodes.items[node];
    uint64_t key[] = {path, (uintptr_t)heap_kind_of(why->heap, node)->name};
    uint32_t id = 0;
    TRY(intern(keys, key, sizeof(key), &id));
    if (id == why->found.count)
        TRY(VEC_PUSH(&why->found, (struct why_path){path, node, 0, 0}));
    struct why_path *found = &why->found.items[id];
    if (why->heap->nodes.items[found->example].site == HEAP_NONE && object->site != HEAP_NONE)
        found->example = node;
    found->objects++;
    found->bytes += object->bytes;
    why->objects++;
    why->bytes += object->bytes;
    return NULL;
}

static int compare_found(const void *left, const void *right)
{
    const struct why_path *a = left, *b = right;
    if (a->objects != b->objects)
        return COMPARE(b->objects, a->objects);
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->example, b->example);
}

struct error *why_init(struct why *why, const struct heap *heap, const char *target)
{
    *why = (struct why){.heap = heap, .target = target, .kind = why_target_of(target)};
    AUTO_FREE uint32_t *path_of = NULL;
    AUTO_FREE bool *wanted = find_wanted(why);
    AUTO(intern_deinit) struct intern_table keys = {0};
    TRY(wanted ? paths_assign(&why->paths, heap, &path_of) : error_no_memory());
    TRY(census_init(&why->census, &why->paths, heap, path_of));
    uint64_t address = strtoull(target, NULL, 16);
    for (uint32_t i = 0; i < heap->root; i++) {
        const struct heap_node *node = &heap->nodes.items[i];
        bool matches = why->kind == WHY_ADDRESS ? node->address == address
                       : why->kind == WHY_SITE  ? node->site != HEAP_NONE && wanted[node->site]
                                                : wanted[node->kind];
        if (!matches || !node->address)
            continue;
        if (path_of[i] == HEAP_NONE)
            why->garbage_objects++;
        else
            TRY(add_object(why, &keys, i, path_of[i]));
    }
    VEC_SORT(&why->found, compare_found);
    return why->kind == WHY_CLASS && !why->objects && !why->garbage_objects ? find_near_names(why)
                                                                            : NULL;
}

void why_deinit(struct why *why)
{
    paths_deinit(&why->paths);
    census_deinit(&why->census);
    vec_deinit(&why->found);
    vec_deinit(&why->near_names);
}

char *why_describe(const struct why *why, const struct why_path *found)
{
    AUTO_FREE char *path = paths_describe(&why->paths, found->path, why->census.totals.items);
    if (path && !paths_end_at(&why->paths, found->path, why->heap, found->example))
        return text_format("%s -> %s", path,
                           class_plain_name(heap_kind_of(why->heap, found->example)->name));
    return path ? strdup(path) : NULL;
}

struct holder_facts why_facts(const struct why *why, const struct why_path *found)
{
    struct holder_facts facts = {0};
    for (uint32_t path = found->path; path; path = why->paths.steps.items[path].parent) {
        struct holder_facts here = census_facts(&why->census, &why->paths, path);
        if (!facts.block && here.block && here.block->fact.path == path)
            facts.block = here.block;
        if (path == found->path && here.slices && here.slices->fact.path == path)
            facts.slices = here.slices;
        /* The threads of a path differ, so only their own row can speak for them. */
        if (here.wait && here.wait->fact.path == path && !facts.wait &&
            (path == found->path || here.wait->fact.count == why->census.totals.items[path].ends))
            facts.wait = here.wait;
        if (!facts.limit && here.limit && why->census.totals.items[path].length)
            facts.limit = here.limit;
    }
    return facts;
}
