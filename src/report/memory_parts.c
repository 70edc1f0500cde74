#include "memattach/report/memory_parts.h"
#include "json_schema.h"

#include "memattach/base/scope.h"
#include "memattach/model/native.h"
#include "memattach/report/layout.h"

#include <string.h>

#define FEW_ARENAS 2

static void add_part(struct memory_sentence *sentence, bool known, uint64_t bytes, const char *what)
{
    size_t used = strlen(sentence->text);
    if (known)
        (void)snprintf(sentence->text + used, sizeof(sentence->text) - used, " %s %s",
                       figure_bytes(bytes).text, what);
}

struct memory_sentence memory_division(const struct memory_parts *parts)
{
    struct memory_sentence sentence = {""};
    if (!parts->rss_bytes)
        return sentence;
    (void)snprintf(sentence.text, sizeof(sentence.text), "RSS was %s at the end, with about",
                   figure_bytes(parts->rss_bytes).text);
    add_part(&sentence, parts->heap_known, parts->heap_page_bytes, "in Ruby's heap pages,");
    add_part(&sentence, parts->malloc_known, parts->malloc_used_bytes, "in use from malloc,");
    add_part(&sentence, parts->malloc_known, parts->malloc_free_bytes, "free but held by malloc,");
    add_part(&sentence, parts->jit_bytes, parts->jit_bytes, "of JIT code,");
    add_part(&sentence, true, parts->file_bytes, "of mapped files,");
    add_part(&sentence, true, parts->memattach_bytes, "of memattach's, and");
    add_part(&sentence, true, memory_parts_rest(parts),
             !parts->malloc_known
                 ? "besides. That includes all of malloc's memory, whose amount is "
                   "unknown: only glibc's can be measured, up to a few GB, and "
                   "only if its chunks add up to its own totals."
             : !parts->heap_known ? "besides. Ruby's heap pages could not be told apart."
                                  : "besides, such as stacks.");
    return sentence;
}

struct memory_sentence memory_advice(const struct memory_parts *parts)
{
    struct memory_sentence sentence = {""};
    char arenas[96] = "";
    if (!memory_parts_are_fragmented(parts))
        return sentence;
    if (parts->malloc_arenas > FEW_ARENAS)
        (void)snprintf(arenas, sizeof(arenas), "MALLOC_ARENA_MAX=2 (it has %u arenas), ",
                       parts->malloc_arenas);
    (void)snprintf(sentence.text, sizeof(sentence.text),
                   "fragmentation is a likely cause of this RSS: malloc holds %s (%s of it) that "
                   "is free, and so is no leak. Try %sjemalloc, or calling malloc_trim after large "
                   "jobs.",
                   figure_bytes(parts->malloc_free_bytes).text,
                   figure_share((double)parts->malloc_free_bytes / (double)parts->rss_bytes).text,
                   arenas);
    return sentence;
}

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
