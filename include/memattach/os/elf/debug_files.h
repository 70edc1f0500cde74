/* Where the symbols of a stripped file may be installed, by the conventions of GDB. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DEBUG_FILE_PLACES 4

struct debug_places {
    size_t count;
    char paths[DEBUG_FILE_PLACES][PATH_MAX]; /* the file chooses parts of them */
};

/* `path` is the absolute one of `file`, as its process sees it, and so are the results. */
void debug_places_find(struct debug_places *places, int file, const char *path);
/* Whether the two have one build ID. A debug file of another build would give wrong names. */
bool debug_file_matches(int file, int debug_file);
