#include "memattach/malloc/callers.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/model/native.h"
#include "memattach/os/elf/debug_files.h"
#include "memattach/os/elf/function_names.h"

#include <limits.h>
#include <string.h>

#define DELETED " (deleted)"
#define JIT_CODE "(generated code)"
#define REREAD_SECONDS 1.0

struct caller_library {
    uint64_t start, inode;
    char name[NAME_MAX + 1];
    struct image image;
    struct function_names names;
};

static void library_destroy(struct caller_library *library)
{
    function_names_deinit(&library->names);
    image_deinit(&library->image);
    free(library);
}

void callers_deinit(struct callers *callers)
{
    VEC_EACH (library, &callers->libraries)
        library_destroy(*library);
    vec_deinit(&callers->libraries);
    maps_deinit(&callers->maps);
}

void callers_refresh(struct callers *callers)
{
    AUTO(maps_deinit) struct maps fresh = {0};
    if (succeeded(maps_read(&fresh, callers->process->pid)) && fresh.list.count &&
        !process_has_exited(callers->process))
        SWAP(callers->maps, fresh);

    size_t kept = 0;
    VEC_EACH (library, &callers->libraries) {
        const struct mapping *mapping = maps_find(&callers->maps, (*library)->start);
        if (mapping && mapping->start == (*library)->start && mapping->inode == (*library)->inode)
            callers->libraries.items[kept++] = *library;
        else
            library_destroy(*library);
    }
    callers->libraries.count = kept;
}

/* The library's separate debug file in the process's root or in ours, or -1. */
static int open_debug_file(pid_t pid, const struct mapping *start, int file)
{
    struct debug_places places;
    debug_places_find(&places, file, start->name);
    const pid_t roots[] = {pid, getpid()};
    for (size_t root = 0; root < COUNT_OF(roots); root++)
        for (size_t i = 0; i < places.count; i++) {
            int debug_file = proc_open_in_root(roots[root], places.paths[i]);
            if (debug_file >= 0 && debug_file_matches(file, debug_file))
                return debug_file;
            scope_close(&debug_file);
        }
    return -1;
}

/* A library that cannot be read is no error: its functions have no names. */
static void load(const struct callers *callers, const struct mapping *start,
                 struct caller_library *library)
{
    *library = (struct caller_library){.start = start->start, .inode = start->inode};
    (void)snprintf(library->name, sizeof(library->name), "%s", mapping_file_name(start));
    char *deleted = strstr(library->name, DELETED);
    if (deleted)
        *deleted = '\0';

    AUTO_CLOSE int file = -1;
    error_destroy(mapped_file_open(callers->process->pid, start, &file));
    AUTO_CLOSE int debug_file = file < 0 ? -1 : open_debug_file(callers->process->pid, start, file);
    if (succeeded(image_load(&library->image, &callers->process->memory, start->start)))
        error_destroy(function_names_init(&library->names, &library->image,
                                          debug_file < 0 ? file : debug_file));
}

static struct error *find_library(struct callers *callers, const struct mapping *start,
                                  struct caller_library **found)
{
    VEC_EACH (library, &callers->libraries) {
        *found = *library;
        if ((*library)->start == start->start)
            return NULL;
    }
    TRY(VEC_RESERVE(&callers->libraries, callers->libraries.count + 1));
    *found = malloc(sizeof(**found));
    if (!*found)
        return error_no_memory();
    load(callers, start, *found);
    return VEC_PUSH(&callers->libraries, *found);
}

static const struct mapping *find_code(struct callers *callers, uint64_t address)
{
    const struct mapping *code = maps_find(&callers->maps, address);
    /* A library can be loaded where there was none, but invalid addresses must not cause endless
     * rereading. */
    if ((code && code->executable) || clock_now() - callers->read_at < REREAD_SECONDS)
        return code;
    callers_refresh(callers);
    code = maps_find(&callers->maps, address);
    if (!code || !code->executable)
        callers->read_at = clock_now();
    return code;
}

struct error *callers_name(struct callers *callers, uint64_t return_address, const char **name,
                           const char **function)
{
    uint64_t address = return_address - 1;
    const struct mapping *code = find_code(callers, address);
    const struct mapping *start =
        code && code->executable ? maps_file_start(&callers->maps, code) : NULL;
    *name = code && code->executable ? JIT_CODE : CALLER_UNKNOWN;
    *function = CALLER_UNKNOWN;
    if (!start)
        return NULL;

    struct caller_library *library = NULL;
    TRY(find_library(callers, start, &library));
    *name = library->name;
    *function = function_names_find(&library->names, address);
    if (*function) {
        *function = demangle(*function, &callers->name);
        return NULL;
    }
    struct range bounds;
    address = image_function(&library->image, address, &bounds) ? bounds.start : address;
    (void)snprintf(callers->name.text, sizeof(callers->name.text), "%#lx",
                   address - (library->image.segments.count ? library->image.bias : start->start));
    *function = callers->name.text;
    return NULL;
}
