/* Pieces of a line. There are millions of lines, so these bypass printf and jansson where they can.
 * A failed write shows in the file's error flag. */
#pragma once

#include "memattach/snapshot/writer.h"

/* Each starts with `before`, which holds the comma and the key. */
void put_address(FILE *file, const char *before, uint64_t address);
void put_number(FILE *file, const char *before, uint64_t number);
MUST_CHECK struct error *put_text(FILE *file, const char *before, const char *bytes, size_t size);

static inline void put(FILE *file, const char *json)
{
    (void)fputs_unlocked(json, file);
}

/* The members that come before an object's texts, and those that end its line. */
void put_object_start(const struct dump_writer *writer);
MUST_CHECK struct error *put_object_end(const struct dump_writer *writer);
