/* The parts of RSS in a sentence, for reports that are about something else. */
#include "memattach/report/memory_view.h"
#include "remedies.h"

#include <string.h>

static void add_part(struct memory_sentence *sentence, bool known, uint64_t bytes, const char *what)
{
    size_t used = strlen(sentence->text);
    if (known)
        (void)snprintf(sentence->text + used, sizeof(sentence->text) - used, " %s %s",
                       figure_bytes(bytes).text, what);
}

struct memory_sentence memory_division(const struct memory_parts *measured)
{
    const struct memory_parts shown = memory_parts_as_reported(measured), *parts = &shown;
    struct memory_sentence sentence = {""};
    if (!parts->rss_bytes)
        return sentence;
    if (parts->processes > 1)
        (void)snprintf(sentence.text, sizeof(sentence.text),
                       "PSS was %s at the end. With shared pages counted in each of the %u "
                       "processes, they had about",
                       figure_bytes(parts->pss_bytes).text, parts->processes);
    else
        (void)snprintf(sentence.text, sizeof(sentence.text), "RSS was %s at the end, with about",
                       figure_bytes(parts->rss_bytes).text);
    add_part(&sentence, parts->heap_known, parts->heap_page_bytes, "in Ruby's heap pages,");
    add_part(&sentence, parts->malloc_known, parts->malloc_used_bytes, "in use from malloc,");
    add_part(&sentence, parts->malloc_known, parts->malloc_free_bytes, "free but held by malloc,");
    add_part(&sentence, parts->jit_bytes, parts->jit_bytes, "of JIT code,");
    add_part(&sentence, parts->stack_bytes, parts->stack_bytes, "of stacks,");
    add_part(&sentence, true, parts->file_bytes,
             parts->memattach_bytes ? "of mapped files," : "of mapped files, and");
    add_part(&sentence, parts->memattach_bytes, parts->memattach_bytes, "of memattach's, and");
    add_part(&sentence, true, memory_parts_rest(parts),
             !parts->malloc_known
                 ? "besides. That includes all of malloc's memory, whose amount is unknown."
             : !parts->heap_known ? "besides. Ruby's heap pages could not be told apart."
                                  : "besides.");
    return sentence;
}

struct memory_sentence memory_advice(const struct memory_parts *parts)
{
    struct memory_sentence sentence = {""};
    if (memory_parts_are_fragmented(parts))
        (void)snprintf(
            sentence.text, sizeof(sentence.text),
            "fragmentation is a likely cause of this RSS: malloc holds %s (%s of it) that "
            "is free, and so is no leak. %s",
            figure_bytes(parts->malloc_free_bytes).text,
            figure_share((double)parts->malloc_free_bytes /
                         (double)MAX(memory_parts_own_rss(parts), parts->malloc_free_bytes))
                .text,
            fragmentation_remedy(parts).text);
    return sentence;
}
