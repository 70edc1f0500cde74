/* Turns the addresses in references into node indexes, once every object has been read. */
#include "builder.h"
#include "memattach/base/scope.h"

#include <inttypes.h>

#define NEIGHBOUR_BITS 9
#define SLOT_BITS 5 /* no two objects are nearer than this, but on 32-bit machines */

/* Neighbours in the heap refer to each other, so they share a cache line here too. The seed comes
 * from ASLR, so that a file cannot be made of addresses that collide. */
static uint32_t *find_slot(const struct builder *builder, uint64_t address)
{
    uint64_t state = (address >> NEIGHBOUR_BITS) ^ (uintptr_t)&find_slot;
    for (uint64_t attempt = 0;; attempt++) {
        __uint128_t product = (__uint128_t)(state + attempt) * 0x9e3779b97f4a7c15;
        state = (uint64_t)product ^ (uint64_t)(product >> 64);
        uint32_t *slot =
            &builder->slots[(state + (address >> SLOT_BITS)) & (builder->slot_count - 1)];
        if (!*slot || builder->heap->nodes.items[*slot - 1].address == address)
            return slot;
    }
}

uint32_t builder_find(const struct builder *builder, uint64_t address)
{
    return *find_slot(builder, address) - 1;
}

static uint64_t line_of(const struct builder *builder, uint32_t node)
{
    const struct line_run *run = &builder->lines.items[builder->lines.count - 1];
    while (run->node > node)
        run--;
    return run->line + (node - run->node);
}

static struct error *index_nodes(struct builder *builder)
{
    const struct heap *heap = builder->heap;
    for (builder->slot_count = 64; builder->slot_count < heap->nodes.count * 3 / 2;)
        builder->slot_count *= 2;
    TRY(ALLOCATE(builder->slots, builder->slot_count));
    for (uint32_t node = 0; node < heap->nodes.count; node++) {
        uint64_t address = heap->nodes.items[node].address;
        uint32_t *slot = address ? find_slot(builder, address) : NULL;
        if (slot && *slot)
            return error_new("line %" PRIu64 ": the object at %#" PRIx64 " is on line %" PRIu64
                             " too. A file must hold one snapshot",
                             line_of(builder, node), address, line_of(builder, *slot - 1));
        if (slot)
            *slot = node + 1;
    }
    return NULL;
}

static void link_edges(struct builder *builder)
{
    struct heap *heap = builder->heap;
    uint32_t kept = 0;
    for (size_t i = 0, from = 0; i < heap->nodes.count; i++) {
        struct heap_node *node = &heap->nodes.items[i];
        size_t end = i + 1 < heap->nodes.count ? node[1].first_edge : heap->edges.count;
        for (node->first_edge = kept; from < end; from++) {
            uint64_t word;
            memcpy(&word, &heap->edges.items[from], sizeof(word));
            struct heap_edge edge = {
                builder_find(builder, (word >> LABEL_BITS) * ADDRESS_ALIGNMENT),
                (uint32_t)word % (1U << LABEL_BITS)};
            if (edge.to == HEAP_NONE)
                heap->dangling++;
            else
                heap->edges.items[kept++] = edge;
        }
    }
    heap->edges.count = kept;
}

static struct error *add_root(struct heap *heap)
{
    heap->root = (uint32_t)heap->nodes.count;
    TRY(VEC_PUSH(&heap->nodes, (struct heap_node){.first_edge = (uint32_t)heap->edges.count,
                                                  .kind = (uint32_t)heap->kinds.count,
                                                  .site = HEAP_NONE}));
    TRY(VEC_PUSH(&heap->kinds, (struct heap_kind){"(roots)", "", "", HEAP_ROOT, true, false}));
    for (uint32_t node = 0; node < heap->root; node++)
        if (!heap->nodes.items[node].address)
            TRY(VEC_PUSH(&heap->edges, (struct heap_edge){node, HEAP_NO_LABEL}));
    return NULL;
}

static int compare_digests(const void *left, const void *right)
{
    const struct heap_digest *a = left, *b = right;
    return a->digest != b->digest ? COMPARE(a->digest, b->digest) : COMPARE(a->node, b->node);
}

struct error *builder_finish(struct builder *builder)
{
    TRY(index_nodes(builder));
    link_edges(builder);
    VEC_SORT(&builder->heap->digests, compare_digests);
    TRY(builder_name_kinds(builder));
    return add_root(builder->heap);
}
