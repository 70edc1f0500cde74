/* How reports describe the division of RSS. */
#include "memattach/model/native.h"
#include "parts.h"

#include <math.h>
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
    add_part(&sentence, parts->stack_bytes, parts->stack_bytes, "of stacks,");
    add_part(&sentence, true, parts->file_bytes, "of mapped files,");
    add_part(&sentence, true, parts->memattach_bytes, "of memattach's, and");
    add_part(&sentence, true, memory_parts_rest(parts),
             !parts->malloc_known
                 ? "besides. That includes all of malloc's memory, whose amount is "
                   "unknown: only glibc's can be measured, up to a few GB, and "
                   "only if its chunks add up to its own totals."
             : !parts->heap_known ? "besides. Ruby's heap pages could not be told apart."
                                  : "besides.");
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

void add_memory_table(struct block *tabs, const struct memory_parts *memory)
{
    const struct {
        const char *name;
        bool known;
        uint64_t bytes;
    } parts[] = {
        {"Ruby's heap pages", memory->heap_known, memory->heap_page_bytes},
        {"In use from malloc", memory->malloc_known, memory->malloc_used_bytes},
        {"Free but held by malloc", memory->malloc_known, memory->malloc_free_bytes},
        {"JIT code", true, memory->jit_bytes},
        {"Thread and Fiber stacks", memory->stack_bytes, memory->stack_bytes},
        {"Mapped files", true, memory->file_bytes},
        {"memattach's own", true, memory->memattach_bytes},
        {"The rest, with any part that is not known", true, memory_parts_rest(memory)},
    };
    struct block *table = add_block(tabs, BLOCK_TABLE, "Parts of RSS");
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        table_row(table, false);
        cell_number(table, "Bytes", UNIT_BYTES, parts[i].known ? (double)parts[i].bytes : NAN);
        cell_text(table, "Part", COLUMN_NAME, "%s", parts[i].name);
    }
}
