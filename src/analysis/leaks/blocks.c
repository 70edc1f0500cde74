/* Findings among the malloc blocks that no Ruby object owns. */
#include "judge.h"
#include "memattach/model/native.h"

#include <string.h>

#define MOST_SITES 50
#define LEAST_BLOCKS 3
#define LEAST_LOST_SHARE 0.1
#define PAGE_HEADER_SHARE 0.04 /* Ruby has a block for each heap page, of less than this size */

/* A site whose blocks ended larger than they began. */
struct suspect {
    uint32_t group;
    struct finding_part part;
    struct origin_trace origin;
    uint64_t blocks[TREND_MOST_READINGS], bytes[TREND_MOST_READINGS];
    bool is_in_ruby, is_reported;
};

struct suspects VEC(struct suspect);

const struct block_site *block_site_of(const struct judge *judge, size_t id)
{
    return intern_key(&judge->series->block_sites, (uint32_t)id);
}

struct block_total block_total_at(const struct judge *judge, size_t reading, size_t id)
{
    const struct memory_reading *at = memory_at(judge, reading);
    return id < at->sites.count ? at->sites.items[id] : (struct block_total){0};
}

bool is_rubys_own(const struct judge *judge, const struct block_site *site)
{
    const char *library = judge->series->ruby_library;
    size_t length = (size_t)caller_name_of(site->caller).library_length;
    return !strncmp(site->caller, library, length) &&
           strchr(" ", library[length]); /* it may be "(deleted)" */
}

/* A block whose wrapper does not free it seems to be garbage until the next GC. Where GCs are rare,
 * and have left a site's blocks behind rather than freed any, its garbage is as good as lost. */
static bool loses_garbage(const struct judge *judge, uint32_t id)
{
    struct block_total last = block_total_at(judge, judge->memory.clock.count - 1, id);
    uint64_t before = 0;
    for (size_t i = 0; i < judge->memory.clock.count; i++) {
        struct block_total total = block_total_at(judge, i, id);
        if (total.bytes + total.garbage_bytes < before)
            return false;
        before = total.bytes + total.garbage_bytes;
    }
    return has_few_gcs(judge) && last.blocks >= LEAST_BLOCKS &&
           (double)last.bytes > (double)last.garbage_bytes * LEAST_LOST_SHARE;
}

static struct error *list_suspects(struct judge *judge, struct suspects *suspects)
{
    const struct trend_clock *clock = &judge->memory.clock;
    for (uint32_t id = 0; id < judge->series->block_sites.entries.count; id++) {
        const struct block_site *site = block_site_of(judge, id);
        struct suspect suspect = {.is_in_ruby = is_rubys_own(judge, site)};
        struct block_total last = block_total_at(judge, clock->count - 1, id);
        bool counts_garbage = loses_garbage(judge, id);
        for (size_t i = 0; i < clock->count; i++) {
            struct block_total total = block_total_at(judge, i, id);
            uint64_t garbage = counts_garbage ? total.garbage_bytes : 0;
            suspect.bytes[i] = total.bytes + garbage;
            suspect.blocks[i] = total.blocks + garbage * last.blocks / MAX(last.bytes, 1);
        }
        suspect.part = (struct finding_part){site->caller, site->file, (uint32_t)site->line,
                                             finding_size_of(clock, suspect.blocks, suspect.bytes)};
        /* What a site had and lost again counts too, or noise would add up to growth. */
        if (suspect.part.size.bytes_per_minute == 0)
            continue;
        TRY(trace_origin(&judge->block_stacks, &suspect.part, OF_SURVIVORS, &suspect.origin));
        TRY(VEC_PUSH(suspects, suspect));
    }
    return NULL;
}

/* A full cache in C code looks like a leak until all its blocks are new. But it frees an older
 * block for each new one, in every interval. */
static bool may_replace_older(const struct judge *judge, const struct sizes *blocks)
{
    for (size_t i = trend_start(&judge->memory.clock) + 1; i < judge->memory.clock.count; i++) {
        uint64_t freed = memory_at(judge, i)->older_frees - memory_at(judge, i - 1)->older_frees;
        if ((double)freed * 2 < blocks->at[i] - blocks->at[i - 1])
            return false;
    }
    return true;
}

static void name_c_method(struct finding *finding)
{
    if (finding->stack.count && finding->stack.items->is_c)
        finding->c_method = finding->stack.items->method;
}

/* The suspects have one group, and the fastest comes first. */
static struct error *judge_group(struct judge *judge, struct suspect *first, struct suspect *end,
                                 double least)
{
    const struct trend_clock *clock = &judge->memory.clock;
    struct sizes blocks = {0}, bytes = {0};
    for (const struct suspect *suspect = first; suspect < end; suspect++)
        for (size_t i = 0; i < clock->count; i++) {
            blocks.at[i] += (double)suspect->blocks[i];
            bytes.at[i] += (double)suspect->bytes[i];
        }
    struct sizes pages = part_sizes(judge, RSS_HEAP_PAGES);
    if (first->is_in_ruby)
        least = LEAST_SPREAD_BYTES + trend_gain(clock, pages.at) * PAGE_HEADER_SHARE;
    enum trend trend = trend_of(clock, bytes.at, least);
    /* Ruby's own tables are few blocks that grow in steps, and a holder has their contents. */
    if (first->is_in_ruby)
        trend = MIN(trend, trend_of(clock, blocks.at, LEAST_BLOCKS));
    if (trend == TREND_BOUNDED)
        return NULL;
    bool replaces =
        trend_gain(clock, blocks.at) >= LEAST_BLOCKS && may_replace_older(judge, &blocks);
    /* A free that was dropped leaves a block that seems to be lost. */
    if (replaces || judge->block_stacks.profile->dropped)
        trend = TREND_UNSETTLED;

    struct finding *finding = NULL;
    TRY(finding_add(judge, KIND_NATIVE, trend, &finding));
    finding->is_native = true;
    finding->is_in_ruby = first->is_in_ruby;
    finding->holder_class = first->part.class_name;
    for (struct suspect *suspect = first; suspect < end; suspect++) {
        suspect->is_reported = true;
        finding_size_add(&finding->size, suspect->part.size);
        if (suspect->part.size.bytes_per_minute > 0 && finding->sites.count < MOST_SITES)
            TRY(VEC_PUSH(&finding->sites, suspect->part));
    }
    TRY(finding_set_sizes(judge, finding, clock, bytes.at));
    TRY(finding_set_origin(finding, &first->origin));
    name_c_method(finding);
    return replaces ? finding_add_detail(judge->verdict, finding,
                                         "Older blocks are freed as fast, so this may be a full "
                                         "cache that replaces its entries.")
                    : NULL;
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    return a->group != b->group
               ? COMPARE(a->group, b->group)
               : COMPARE(b->part.size.bytes_per_minute, a->part.size.bytes_per_minute);
}

enum grouping {
    BY_LINE,
    BY_CALLER,
};

static struct error *judge_groups(struct judge *judge, struct suspects *suspects,
                                  enum grouping grouping)
{
    AUTO(intern_deinit) struct intern_table groups = {0};
    size_t kept = 0;
    VEC_EACH (suspect, suspects) {
        const struct finding_cause *cause = &suspect->origin.cause;
        const char *file = cause->file ? cause->file : suspect->part.file;
        uint32_t file_id = 0;
        if (suspect->is_reported)
            continue;
        TRY(intern(&groups, file, strlen(file), &file_id));
        uint64_t by_line[] = {file_id, cause->file ? cause->line : suspect->part.line,
                              suspect->is_in_ruby};
        uint64_t by_caller[] = {(uintptr_t)suspect->part.class_name, 0, 0};
        TRY(intern(&groups, grouping == BY_LINE ? by_line : by_caller, sizeof(by_line),
                   &suspect->group));
        suspects->items[kept++] = *suspect;
    }
    suspects->count = kept;
    VEC_SORT(suspects, compare_suspects);
    for (size_t first = 0, end = 0; first < kept; first = end) {
        while (end < kept && suspects->items[end].group == suspects->items[first].group)
            end++;
        TRY(judge_group(judge, suspects->items + first, suspects->items + end,
                        grouping == BY_LINE ? LEAST_BLOCK_BYTES : LEAST_SPREAD_BYTES));
    }
    return NULL;
}

/* One line may lose the blocks of many C functions, and one C function those of many lines. */
struct error *judge_blocks(struct judge *judge)
{
    AUTO(vec_deinit) struct suspects suspects = {0};
    if (!judge->series->follows_malloc || !judge->block_stacks.profile)
        return NULL;
    TRY(list_suspects(judge, &suspects));
    TRY(judge_groups(judge, &suspects, BY_LINE));
    return judge_groups(judge, &suspects, BY_CALLER);
}
