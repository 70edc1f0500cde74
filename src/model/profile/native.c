#include "memattach/model/native.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/counts.h"

#include <string.h>

#define LEAST_FRAGMENTED_BYTES (UINT64_C(16) << 20)
#define FRAGMENTED_DIVISOR 4 /* of RSS */

struct caller_name caller_name_of(const char *class_name)
{
    const char *separator = strchrnul(class_name, CALLER_SEPARATOR);
    return (struct caller_name){(int)(separator - class_name), separator + (*separator != '\0')};
}

struct error *caller_class(struct profile *profile, const char *library, const char *function,
                           const char **class_name)
{
    AUTO_FREE char *text = text_format("%s%c%s", library, CALLER_SEPARATOR, function);
    if (!text)
        return error_no_memory();
    for (size_t i = 0; library[i]; i++)
        if (library[i] == CALLER_SEPARATOR)
            text[i] = '_';
    return profile_text(profile, text, class_name);
}

struct error *profile_add_native(struct profile *profile)
{
    return profile->native ? NULL : profile_create(&profile->native);
}

struct error *profile_describe_native(struct profile *profile)
{
    struct profile *native = profile->native;
    if (!native)
        return NULL;
    native->pid = profile->pid;
    native->started_at = profile->started_at;
    native->attached_at = profile->attached_at;
    native->duration_seconds = profile->duration_seconds;
    native->ending = profile->ending;
    native->stack_rate = profile->stack_rate;
    TRY(intern_string(&native->strings, profile->command, &native->command));
    return intern_string(&native->strings, profile->directory, &native->directory);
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
    sum->malloc_arenas = MAX(sum->malloc_arenas, part->malloc_arenas);
    add_bytes(&sum->rss_bytes, part->rss_bytes);
    add_bytes(&sum->heap_page_bytes, part->heap_page_bytes);
    add_bytes(&sum->malloc_used_bytes, part->malloc_used_bytes);
    add_bytes(&sum->malloc_free_bytes, part->malloc_free_bytes);
    add_bytes(&sum->jit_bytes, part->jit_bytes);
    add_bytes(&sum->file_bytes, part->file_bytes);
    add_bytes(&sum->memattach_bytes, part->memattach_bytes);
    if (!sum->heap_known)
        sum->heap_page_bytes = 0;
    if (!sum->malloc_known)
        sum->malloc_used_bytes = sum->malloc_free_bytes = 0;
}

uint64_t memory_parts_rest(const struct memory_parts *parts)
{
    uint64_t known = parts->heap_page_bytes + parts->malloc_used_bytes + parts->malloc_free_bytes +
                     parts->jit_bytes + parts->file_bytes + parts->memattach_bytes;
    return parts->rss_bytes - MIN(parts->rss_bytes, known);
}

bool memory_parts_are_fragmented(const struct memory_parts *parts)
{
    uint64_t own = parts->rss_bytes - MIN(parts->rss_bytes, parts->memattach_bytes);
    return parts->malloc_free_bytes >= MAX(LEAST_FRAGMENTED_BYTES, own / FRAGMENTED_DIVISOR);
}
