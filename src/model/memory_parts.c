#include "memattach/model/memory_parts.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"

#include <string.h>

#define LEAST_FRAGMENTED_BYTES (UINT64_C(16) << 20)
#define FRAGMENTED_DIVISOR 4 /* of RSS */

static const char *const malloc_names[] = {
    [MALLOC_GLIBC] = "glibc", [MALLOC_JEMALLOC] = "jemalloc", [MALLOC_MUSL] = "musl"};

const char *malloc_name(enum malloc_kind kind)
{
    return malloc_names[kind];
}

static void add_bytes(uint64_t *sum, uint64_t part)
{
    *sum = MIN(*sum + part, COUNTS_LIMIT);
}

void memory_parts_add(struct memory_parts *sum, const struct memory_parts *part)
{
    if (!part->rss_bytes)
        return;
    sum->heap_known = part->heap_known && (sum->heap_known || !sum->rss_bytes);
    sum->malloc_known = part->malloc_known && (sum->malloc_known || !sum->rss_bytes);
    sum->allocator =
        !sum->rss_bytes || sum->allocator == part->allocator ? part->allocator : MALLOC_OTHER;
    sum->processes += MIN(part->processes, UINT32_MAX - sum->processes);
    add_bytes(&sum->memattach_pss_bytes, part->memattach_pss_bytes);
    sum->stacks += MIN(part->stacks, UINT32_MAX - sum->stacks);
    if (part->largest_file_bytes > sum->largest_file_bytes) {
        sum->largest_file_bytes = part->largest_file_bytes;
        memcpy(sum->largest_file, part->largest_file, sizeof(sum->largest_file));
    }
    sum->malloc_arenas = MAX(sum->malloc_arenas, part->malloc_arenas);
    add_bytes(&sum->rss_bytes, part->rss_bytes);
    add_bytes(&sum->pss_bytes, part->pss_bytes);
    add_bytes(&sum->private_bytes, part->private_bytes);
    add_bytes(&sum->swap_bytes, part->swap_bytes);
    add_bytes(&sum->heap_page_bytes, part->heap_page_bytes);
    add_bytes(&sum->malloc_used_bytes, part->malloc_used_bytes);
    add_bytes(&sum->malloc_free_bytes, part->malloc_free_bytes);
    add_bytes(&sum->transient_heap_bytes, part->transient_heap_bytes);
    add_bytes(&sum->jit_bytes, part->jit_bytes);
    add_bytes(&sum->stack_bytes, part->stack_bytes);
    add_bytes(&sum->file_bytes, part->file_bytes);
    add_bytes(&sum->memattach_bytes, part->memattach_bytes);
    if (!sum->heap_known)
        sum->heap_page_bytes = 0;
    if (!sum->malloc_known)
        sum->malloc_used_bytes = sum->malloc_free_bytes = sum->transient_heap_bytes = 0;
}

uint64_t memory_parts_rest(const struct memory_parts *parts)
{
    uint64_t known = parts->heap_page_bytes + parts->malloc_used_bytes + parts->malloc_free_bytes +
                     parts->jit_bytes + parts->stack_bytes + parts->file_bytes +
                     parts->memattach_bytes;
    return EXCESS(parts->rss_bytes, known);
}

uint64_t memory_parts_own_rss(const struct memory_parts *parts)
{
    return EXCESS(parts->rss_bytes, parts->memattach_bytes);
}

struct memory_parts memory_parts_as_reported(const struct memory_parts *parts)
{
    struct memory_parts own = *parts;
    if (!parts->pss_bytes)
        return own;
    own.rss_bytes = memory_parts_own_rss(parts);
    own.pss_bytes -= MIN(own.pss_bytes - 1, own.memattach_pss_bytes);
    own.memattach_bytes = own.memattach_pss_bytes = 0;
    return own;
}

bool memory_parts_are_fragmented(const struct memory_parts *parts)
{
    uint64_t own = memory_parts_own_rss(parts);
    return parts->malloc_free_bytes >= MAX(LEAST_FRAGMENTED_BYTES, own / FRAGMENTED_DIVISOR);
}

static const struct member always_known[] = {OPTIONAL(memory_parts, rss_bytes, MEMBER_COUNT),
                                             OPTIONAL(memory_parts, jit_bytes, MEMBER_COUNT),
                                             OPTIONAL(memory_parts, file_bytes, MEMBER_COUNT),
                                             OPTIONAL(memory_parts, memattach_bytes, MEMBER_COUNT),
                                             {0}};
/* Earlier releases did not save these. */
static const struct member added_later[] = {
    OPTIONAL(memory_parts, pss_bytes, MEMBER_COUNT),
    OPTIONAL(memory_parts, private_bytes, MEMBER_COUNT),
    OPTIONAL(memory_parts, swap_bytes, MEMBER_COUNT),
    OPTIONAL(memory_parts, stack_bytes, MEMBER_COUNT),
    OPTIONAL(memory_parts, memattach_pss_bytes, MEMBER_COUNT),
    OPTIONAL(memory_parts, processes, MEMBER_SMALL),
    OPTIONAL(memory_parts, stacks, MEMBER_SMALL),
    OPTIONAL(memory_parts, transient_heap_bytes, MEMBER_COUNT),
    OPTIONAL(memory_parts, largest_file_bytes, MEMBER_COUNT),
    {0}};
static const struct member of_heap[] = {OPTIONAL(memory_parts, heap_page_bytes, MEMBER_COUNT), {0}};
static const struct member of_malloc[] = {OPTIONAL(memory_parts, malloc_used_bytes, MEMBER_COUNT),
                                          OPTIONAL(memory_parts, malloc_free_bytes, MEMBER_COUNT),
                                          OPTIONAL(memory_parts, malloc_arenas, MEMBER_SMALL),
                                          {0}};

static json_t *group_to_json(const struct member *members, const struct memory_parts *parts,
                             bool known)
{
    json_t *object = members_to_json(members, parts);
    for (const struct member *member = members; member->key && !known; member++)
        object = json_with(object, member->key, json_null());
    return object;
}

json_t *memory_to_json(const struct memory_parts *parts)
{
    json_t *object = json_joined(members_to_json(always_known, parts),
                                 group_to_json(of_heap, parts, parts->heap_known));
    object = json_joined(object, group_to_json(of_malloc, parts, parts->malloc_known));
    if (parts->pss_bytes) {
        object = json_joined(object, members_to_json(added_later, parts));
        object =
            json_joined(object, json_pack("{soss?}", "largest_file", json_text(parts->largest_file),
                                          "allocator", malloc_name(parts->allocator)));
    }
    return json_joined(object,
                       json_pack("{sosb}", "other_bytes", json_count(memory_parts_rest(parts)),
                                 "fragmented", memory_parts_are_fragmented(parts)));
}

static void read_names(const json_t *object, struct memory_parts *parts)
{
    const char *file = json_string_value(json_object_get(object, "largest_file"));
    const char *allocator = json_string_value(json_object_get(object, "allocator"));
    (void)snprintf(parts->largest_file, sizeof(parts->largest_file), "%s", file ? file : "");
    /* Earlier releases measured only glibc's malloc, and did not name it. */
    parts->allocator = parts->malloc_known && !parts->pss_bytes ? MALLOC_GLIBC : MALLOC_OTHER;
    for (enum malloc_kind kind = MALLOC_GLIBC; allocator && kind <= MALLOC_MUSL; kind++)
        if (!strcmp(allocator, malloc_name(kind)))
            parts->allocator = kind;
}

struct error *memory_from_json(const json_t *object, struct memory_parts *parts)
{
    parts->heap_known = json_is_integer(json_object_get(object, of_heap->key));
    parts->malloc_known = json_is_integer(json_object_get(object, of_malloc->key));
    TRY(members_from_json(always_known, object, NULL, parts));
    TRY(members_from_json(added_later, object, NULL, parts));
    if (parts->heap_known)
        TRY(members_from_json(of_heap, object, NULL, parts));
    if (parts->malloc_known)
        TRY(members_from_json(of_malloc, object, NULL, parts));
    read_names(object, parts);
    if (!parts->rss_bytes)
        *parts = (struct memory_parts){0};
    return NULL;
}
