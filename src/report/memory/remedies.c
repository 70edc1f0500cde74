#include "remedies.h"

#define FEW_ARENAS 2
#define MEBIBYTE (UINT64_C(1) << 20)

enum excess {
    EXCESS_MALLOC_FREE,
    EXCESS_EMPTY_SLOTS,
    EXCESS_LIVE_OBJECTS,
    EXCESS_UNOWNED_BLOCKS,
    EXCESS_STACKS,
    EXCESS_JIT,
    EXCESS_FILES,
    EXCESS_REST,
};

/* A part is worth a paragraph from this size and this share of RSS. */
struct suspect {
    enum excess kind;
    uint64_t bytes, least_bytes;
    double least_share;
};

struct remedy fragmentation_remedy(const struct memory_parts *parts)
{
    struct remedy remedy = {"Try jemalloc, or calling malloc_trim after large jobs."};
    if (parts->allocator == MALLOC_JEMALLOC)
        return (struct remedy){
            "Try MALLOC_CONF=background_thread:true,dirty_decay_ms:1000,narenas:2, "
            "with which jemalloc returns free pages sooner, also when idle."};
    if (parts->allocator == MALLOC_MUSL)
        return (struct remedy){"Try jemalloc, or doing large jobs in smaller batches."};
    if (parts->malloc_arenas > FEW_ARENAS)
        (void)snprintf(remedy.text, sizeof(remedy.text),
                       "Try MALLOC_ARENA_MAX=2 (it has %u arenas), jemalloc, or calling "
                       "malloc_trim after large jobs.",
                       parts->malloc_arenas);
    return remedy;
}

static const char *describe(struct block *block, enum excess kind, const struct memory_parts *parts,
                            struct live_bytes live)
{
    switch (kind) {
    case EXCESS_MALLOC_FREE:
        return block_text(block,
                          "is free but held by malloc. That is fragmentation, or what a past peak "
                          "left, and no leak. %s",
                          fragmentation_remedy(parts).text);
    case EXCESS_EMPTY_SLOTS:
        return "of Ruby's heap pages holds no live object: it is garbage, or what a past peak "
               "left. "
               "Ruby reuses it, but returns little. Profile the process to find the code behind "
               "the "
               "peak, and do that work in batches.";
    case EXCESS_LIVE_OBJECTS:
        return block_text(block, "is live Ruby objects%s. Their holders are below.",
                          live.of_code > (live.in_slots + live.outside_slots) / 4
                              ? block_text(block, ", of which %s is compiled code",
                                           figure_bytes(live.of_code).text)
                              : "");
    case EXCESS_UNOWNED_BLOCKS:
        return live.in_slots ? "is in use from malloc, but no live Ruby object accounts for it. It "
                               "belongs to "
                               "garbage that awaits a GC, or to C code. `memattach leaks` shows "
                               "whether it grows, and where."
                             : "is in use from malloc, by Ruby objects or by C code. `memattach "
                               "--native` shows who allocates more.";
    case EXCESS_STACKS:
        return block_text(block,
                          "is in %s stack%s of threads and Fibers. A stack keeps the pages of its "
                          "deepest call. Look for threads or Fibers that never end, oversized "
                          "pools, and deep recursion.",
                          figure_count(parts->stacks).text, plural(parts->stacks));
    case EXCESS_JIT:
        return "is JIT code. For YJIT, --yjit-mem-size limits it; before Ruby 3.4, "
               "--yjit-exec-mem-size.";
    case EXCESS_FILES:
        return block_text(
            block,
            "is mapped files and shared memory; the largest is %s, with %s. Processes share these "
            "pages, and the kernel can drop those that are unchanged and on a disk.",
            parts->largest_file, figure_bytes(parts->largest_file_bytes).text);
    default:
        return "is in none of the known parts. An extension or a library has probably mapped it by "
               "itself. `pmap -x PID` lists the mappings, and `memattach leaks` shows whether they "
               "grow.";
    }
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a->kind, b->kind);
}

static void add_unknown_malloc(struct block *parent, const struct memory_parts *parts)
{
    if (parts->allocator == MALLOC_OTHER)
        add_block(parent, BLOCK_PARAGRAPH,
                  "How much malloc holds is unknown, because this process uses none of the "
                  "allocators that memattach can measure: glibc's, jemalloc 5 and musl's.");
    else
        add_block(
            parent, BLOCK_PARAGRAPH,
            "How much malloc holds is unknown. This process uses %s, but memattach does not know "
            "that version's layout, ran out of time, or found it changing too fast.",
            malloc_name(parts->allocator));
}

void add_remedies(struct block *parent, const struct memory_parts *parts, struct live_bytes live)
{
    bool has_objects = live.in_slots;
    /* Spare capacity that was never written is in an object's size, but not in RSS. */
    uint64_t in_malloc = parts->malloc_known ? parts->malloc_used_bytes : memory_parts_rest(parts);
    uint64_t of_objects =
        MIN(live.in_slots, parts->heap_page_bytes) + MIN(live.outside_slots, in_malloc);
    bool is_bound = live.outside_slots > in_malloc + in_malloc / 10;
    struct suspect suspects[] = {
        {EXCESS_MALLOC_FREE, memory_parts_are_fragmented(parts) ? parts->malloc_free_bytes : 0, 1,
         0},
        {EXCESS_EMPTY_SLOTS,
         has_objects && live.in_slots < parts->heap_page_bytes / 2
             ? parts->heap_page_bytes - live.in_slots
             : 0,
         16 * MEBIBYTE, 0.2},
        {EXCESS_LIVE_OBJECTS, of_objects, 16 * MEBIBYTE, 0.4},
        {EXCESS_UNOWNED_BLOCKS,
         EXCESS(EXCESS(parts->malloc_used_bytes, parts->transient_heap_bytes), live.outside_slots),
         32 * MEBIBYTE, has_objects ? 0.3 : 0.6},
        {EXCESS_STACKS, parts->stack_bytes, 16 * MEBIBYTE, 0.1},
        {EXCESS_JIT, parts->jit_bytes, 48 * MEBIBYTE, 0.15},
        {EXCESS_FILES, parts->file_bytes, 48 * MEBIBYTE, 0.25},
        {EXCESS_REST, parts->malloc_known ? memory_parts_rest(parts) : 0, 16 * MEBIBYTE, 0.1},
    };
    qsort(suspects, COUNT_OF(suspects), sizeof(*suspects), compare_suspects);
    for (const struct suspect *suspect = suspects; suspect < suspects + COUNT_OF(suspects);
         suspect++) {
        double share = (double)suspect->bytes / (double)parts->rss_bytes;
        if (suspect->bytes >= suspect->least_bytes && share >= suspect->least_share)
            add_block(parent, BLOCK_PARAGRAPH, "%s%s (%s) %s",
                      suspect->kind == EXCESS_LIVE_OBJECTS && is_bound ? "Up to " : "",
                      figure_bytes(suspect->bytes).text, figure_share(share).text,
                      describe(parent, suspect->kind, parts, live));
    }
    if (!parts->malloc_known)
        add_unknown_malloc(parent, parts);
}
