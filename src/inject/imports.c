/* Keeps track of which libraries are hooked. */
#include "memattach/inject/imports.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/inject/survey.h"
#include "memattach/os/proc/usage.h"

#include <string.h>

/* One library can take the place of another of its size, and leave the sum of code as it was. */
#define FULL_SCAN_SECONDS 2.0

struct known_library {
    uint64_t start, inode;
    size_t last_patch; /* index in the journal plus 1; 0 for none */
};

struct known_libraries VEC(struct known_library);

struct imports {
    struct injection *injection;
    const struct process *process;
    struct VEC(struct import_hook) hooks; /* with no wrapper once hooked at the entry */
    struct known_libraries known;
    struct import_facts facts;
    uint64_t code_bytes; /* in the process, at the last scan */
    double scanned_at;
};

static const struct mapping *start_of_code(const struct maps *maps, const struct mapping *mapping)
{
    bool is_code = mapping && mapping->executable && !mapping->shared && !is_our_mapping(mapping);
    return is_code ? maps_file_start(maps, mapping) : NULL;
}

/* Finds unused bytes at the ends of segments, only up to the first executable one: the dynamic
 * linker maps segments in order, and may not be done yet. */
static struct error *find_slack(struct library *library)
{
    VEC_EACH (segment, &library->image.segments) {
        if (segment->writable)
            break;
        struct range slack = {ROUND_UP(segment->range.end, sizeof(uint64_t)),
                              ROUND_UP(segment->range.end, PAGE_BYTES)};
        slack.end -= segment->executable ? REMOTE_STUB_SIZE : 0;
        VEC_EACH (other, &library->image.segments)
            if (other > segment)
                slack.end = MIN(slack.end, other->range.start / PAGE_BYTES * PAGE_BYTES);
        TRY(VEC_PUSH(&library->slack, slack));
        if (segment->executable)
            break;
    }
    return NULL;
}

static void library_deinit(struct library *library)
{
    image_deinit(&library->image);
    vec_deinit(&library->slack);
}

/* False for a file that is mapped as code but is no library, or has just been unloaded. */
static bool open_library(const struct imports *imports, uint64_t start, struct library *library)
{
    library->area = injection_stub_area(imports->injection);
    return succeeded(image_load(&library->image, &imports->process->memory, start)) &&
           succeeded(find_slack(library));
}

static struct error *hook_one_entry(struct imports *imports, const struct maps *maps,
                                    struct import_hook *hook, struct library *library)
{
    /* Two names may be one function. */
    bool hooked = false;
    VEC_EACH (other, &imports->hooks)
        hooked |= !other->function.wrapper && other->function.entry == hook->function.entry;
    const struct mapping *start = start_of_code(maps, maps_find(maps, hook->function.entry));
    if (start && start->start != library->image.range.start) {
        library_deinit(library);
        start = open_library(imports, start->start, library) ? start : NULL;
    }
    if (start && !hooked)
        TRY(library_hook_entry(library, &hook->function, &hooked));
    hook->function.wrapper = hooked || hook->is_optional ? 0 : hook->function.wrapper;
    imports->facts.entries += hooked;
    imports->facts.missed_entries += !hooked && !hook->is_optional;
    return NULL;
}

static struct error *hook_entries(struct imports *imports, const struct maps *maps)
{
    AUTO(library_deinit) struct library library = {0};
    VEC_EACH (hook, &imports->hooks)
        if (hook->function.entry)
            TRY(hook_one_entry(imports, maps, hook, &library));
    return NULL;
}

static bool needs_slots(const struct imports *imports)
{
    VEC_EACH (hook, &imports->hooks)
        if (hook->function.wrapper)
            return true;
    return false;
}

/* A library that was unloaded and loaded again is often in the same place, without our patches. */
static const struct known_library *find_known(const struct imports *imports,
                                              const struct mapping *start)
{
    VEC_EACH (known, &imports->known) {
        if (known->start != start->start || known->inode != start->inode)
            continue;
        if (!known->last_patch)
            return known;
        const struct journal_entry *patch =
            &imports->injection->journal.entries.items[known->last_patch - 1];
        uint8_t found[sizeof(patch->original)];
        bool is_reloaded =
            memory_read(&imports->process->memory, patch->address, found, patch->size) &&
            !memcmp(found, patch->original, patch->size);
        return is_reloaded ? NULL : known;
    }
    return NULL;
}

static struct error *hook_slots(struct imports *imports, struct library *library,
                                struct import_facts *facts)
{
    AUTO(vec_deinit) struct slot_hooks slots = {0};
    const struct image *image = &library->image;
    VEC_EACH (import, &image->imports) {
        VEC_EACH (hook, &imports->hooks) {
            if (!hook->function.wrapper || strcmp(hook->name, import->name) != 0 ||
                (hook->from_outside && image_symbol(image, hook->name)))
                continue;
            hook->is_imported = hook->is_imported || !image_symbol(image, hook->name);
            TRY(VEC_PUSH(&slots, (struct slot_hook){import->slot, hook->function.wrapper}));
            break;
        }
    }
    return library_hook_slots(library, &slots, &facts->calls, &facts->missed_slots);
}

static struct error *hook_library(struct imports *imports, const struct mapping *start,
                                  struct known_libraries *now, struct import_facts *facts)
{
    AUTO(library_deinit) struct library library = {0};
    const struct journal *journal = &imports->injection->journal;
    size_t calls = facts->calls;
    if (open_library(imports, start->start, &library))
        TRY(hook_slots(imports, &library, facts));
    bool hooked = facts->calls > calls;
    facts->late_libraries += hooked && imports->injection->shared;
    return VEC_PUSH(now, (struct known_library){start->start, start->inode,
                                                hooked ? journal->entries.count : 0});
}

static struct error *hook_new_libraries(struct imports *imports, const struct maps *maps,
                                        struct known_libraries *now, struct import_facts *facts)
{
    const struct mapping *previous = NULL;
    VEC_EACH (mapping, &maps->list) {
        const struct mapping *start = start_of_code(maps, mapping);
        if (!start || start == previous)
            continue;
        previous = start;
        const struct known_library *known = find_known(imports, start);
        TRY(known ? VEC_PUSH(now, *known) : hook_library(imports, start, now, facts));
    }
    return NULL;
}

struct error *imports_create(struct imports **created, struct injection *injection,
                             const struct process *process, const struct maps *maps,
                             const struct image *program, const struct import_hook *hooks,
                             size_t count)
{
    struct imports *imports = *created = calloc(1, sizeof(*imports));
    if (!imports)
        return error_no_memory();
    *imports = (struct imports){.injection = injection, .process = process};
    for (size_t i = 0; i < count; i++) {
        struct import_hook hook = hooks[i];
        hook.function.entry =
            hook.function.entry ? hook.function.entry : image_symbol(program, hook.name);
        TRY(VEC_PUSH(&imports->hooks, hook));
    }
    TRY(hook_entries(imports, maps));
    if (!needs_slots(imports))
        return NULL;
    struct known_libraries now = {0};
    struct error *error = hook_new_libraries(imports, maps, &now, &imports->facts);
    imports->known = now;
    return error;
}

void imports_destroy(struct imports *imports)
{
    if (!imports)
        return;
    vec_deinit(&imports->hooks);
    vec_deinit(&imports->known);
    free(imports);
}

static struct error *apply(struct imports *imports, double *pause)
{
    struct tracee tracee;
    struct error *error = tracee_stop(&tracee, imports->process);
    if (!error)
        error = injection_extend(imports->injection, &tracee);
    double seconds = tracee_resume(&tracee);
    *pause = MAX(*pause, seconds);
    return error;
}

static struct error *rescan(struct imports *imports, double *pause)
{
    AUTO(maps_deinit) struct maps maps = {0};
    AUTO(vec_deinit) struct known_libraries now = {0};
    struct import_facts facts = imports->facts;
    TRY(maps_read(&maps, imports->process->pid));
    TRY(hook_new_libraries(imports, &maps, &now, &facts));
    if (facts.calls > imports->facts.calls)
        TRY(apply(imports, pause));
    SWAP(imports->known, now);
    imports->facts = facts;
    return NULL;
}

struct error *imports_refresh(struct imports *imports, double *pause)
{
    if (!needs_slots(imports))
        return NULL;
    uint64_t code_bytes = proc_library_bytes(imports->process->pid);
    if (code_bytes == imports->code_bytes && clock_now() - imports->scanned_at < FULL_SCAN_SECONDS)
        return NULL;
    imports->code_bytes = code_bytes;
    imports->scanned_at = clock_now();
    struct error *error = rescan(imports, pause);
    injection_forget_unapplied(imports->injection);
    if (error && error->kind == ERROR_AGAIN)
        imports->code_bytes = 0;
    return error;
}

struct import_facts imports_facts(const struct imports *imports)
{
    return imports->facts;
}

bool imports_has_caller(const struct imports *imports, const char *name)
{
    VEC_EACH (hook, &imports->hooks)
        if (!strcmp(hook->name, name))
            return hook->is_imported || !hook->function.wrapper;
    return false;
}
