/* Reads the JSON lines of `memattach heap` and of ObjectSpace.dump_all, which are untrusted. */
#pragma once

#include "memattach/model/heap.h"

#include <zlib.h>

#define HEAP_LONGEST_LINE ((size_t)1 << 31)

struct heap_reader;

/* `heap` starts zeroed, and needs heap_deinit() also after an error. With `strings`, the start of
 * each String's contents is kept. */
MUST_CHECK struct error *heap_reader_create(struct heap_reader **reader, struct heap *heap,
                                            bool strings);
/* For AUTO(). */
void heap_reader_release(struct heap_reader **reader);
/* Takes the text in pieces of any size. An error names the line. */
MUST_CHECK struct error *heap_reader_feed(struct heap_reader *reader, const char *bytes,
                                          size_t size);
/* The heap is complete once this succeeds. */
MUST_CHECK struct error *heap_reader_finish(struct heap_reader *reader);

/* Whether the file starts as a snapshot does. What this reads, it puts back. */
bool heap_file_is_snapshot(gzFile file);
MUST_CHECK struct error *heap_file_read(gzFile file, bool strings, struct heap *heap);
