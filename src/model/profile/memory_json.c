#include "memattach/model/native.h"
#include "memattach/model/profile_schema.h"

// clang-format off
#define PART(name, type) {#name, type, offsetof(struct memory_parts, name), false}
// clang-format on

static const struct member always_known[] = {PART(rss_bytes, MEMBER_COUNT),
                                             PART(jit_bytes, MEMBER_COUNT),
                                             PART(file_bytes, MEMBER_COUNT),
                                             PART(memattach_bytes, MEMBER_COUNT),
                                             {0}};
static const struct member of_heap[] = {PART(heap_page_bytes, MEMBER_COUNT), {0}};
static const struct member of_malloc[] = {PART(malloc_used_bytes, MEMBER_COUNT),
                                          PART(malloc_free_bytes, MEMBER_COUNT),
                                          PART(malloc_arenas, MEMBER_SMALL),
                                          {0}};

static json_t *group_to_json(const struct member *members, const struct memory_parts *parts,
                             bool known)
{
    json_t *object = members_to_json(members, parts);
    for (const struct member *member = members; member->key && !known; member++)
        object = json_joined(object, json_pack("{sn}", member->key));
    return object;
}

json_t *memory_to_json(const struct memory_parts *parts)
{
    json_t *object = json_joined(members_to_json(always_known, parts),
                                 group_to_json(of_heap, parts, parts->heap_known));
    object = json_joined(object, group_to_json(of_malloc, parts, parts->malloc_known));
    return json_joined(object,
                       json_pack("{sosb}", "other_bytes", json_count(memory_parts_rest(parts)),
                                 "fragmented", memory_parts_are_fragmented(parts)));
}

struct error *memory_from_json(const json_t *object, struct memory_parts *parts)
{
    parts->heap_known = json_is_integer(json_object_get(object, of_heap->key));
    parts->malloc_known = json_is_integer(json_object_get(object, of_malloc->key));
    TRY(members_from_json(always_known, object, NULL, parts));
    if (parts->heap_known)
        TRY(members_from_json(of_heap, object, NULL, parts));
    if (parts->malloc_known)
        TRY(members_from_json(of_malloc, object, NULL, parts));
    if (!parts->rss_bytes)
        *parts = (struct memory_parts){0};
    return NULL;
}
