#include "memattach/base/scope.h"
#include "memattach/model/heap.h"

#include <string.h>

#define LARGE_BYTES 1024
#define SLOT_BYTES 40
#define ELEMENT_BYTES 8
#define HASH_ENTRY_BYTES 28 /* an st_table_entry, and its share of the bins */

void heap_deinit(struct heap *heap)
{
    vec_deinit(&heap->nodes);
    vec_deinit(&heap->edges);
    vec_deinit(&heap->kinds);
    vec_deinit(&heap->values);
    intern_deinit(&heap->texts);
    intern_deinit(&heap->labels);
    intern_deinit(&heap->sites);
}

struct error *heap_allocate_none(uint32_t **array, size_t count)
{
    TRY(ALLOCATE(*array, count));
    memset(*array, 0xff, count * sizeof(**array));
    return NULL;
}

const char *heap_site_of(const struct heap *heap, uint32_t site, uint32_t *line)
{
    const struct heap_site *known = site == HEAP_NONE ? NULL : intern_key(&heap->sites, site);
    *line = known ? known->line : 0;
    return known ? intern_key(&heap->texts, known->file) : NULL;
}

static int compare_values(const void *left, const void *right)
{
    const struct heap_value *a = left, *b = right;
    return COMPARE(a->node, b->node);
}

const char *heap_value_of(const struct heap *heap, uint32_t node)
{
    const struct heap_value *value =
        VEC_FIND(&heap->values, &(struct heap_value){.node = node}, compare_values);
    return value ? value->text : NULL;
}

uint64_t heap_used_bytes(const struct heap *heap, uint32_t node)
{
    const struct heap_node *object = &heap->nodes.items[node];
    enum heap_type type = heap_kind_of(heap, node)->type;
    uint64_t unit = type == HEAP_STRING  ? 1
                    : type == HEAP_ARRAY ? ELEMENT_BYTES
                    : type == HEAP_HASH  ? HASH_ENTRY_BYTES
                                         : 0;
    if (!unit || object->bytes < LARGE_BYTES || object->length == UINT32_MAX)
        return object->bytes;
    return MIN(object->bytes, SLOT_BYTES + unit * object->length);
}
