/* A snapshot straight into memory, with no file between. */
#pragma once

#include "memattach/model/heap.h"
#include "memattach/snapshot/snapshot.h"

/* As snapshot_take(). `heap` starts zeroed, and needs heap_deinit() also after an error. */
MUST_CHECK struct error *capture_heap(const struct process *process, struct attachment *attachment,
                                      const struct snapshot_options *options, struct heap *heap,
                                      struct snapshot_result *result);
