/* The probes that a command can put in its settings, in any combination and order. */
#pragma once

#include "memattach/model/heap_gaps.h"
#include "memattach/session/probe.h"
#include "memattach/tally/origins.h"

/* Ruby's objects, by line, class and stack. It also hooks the allocator for the other probes. */
extern const struct probe_ops objects_probe;
/* Samples of what Ruby takes from malloc, which it adds to the bytes of objects. Where malloc
 * cannot be hooked, it only adds a warning. */
extern const struct probe_ops sizes_probe;
/* In its place: the same, and every block from malloc by caller and line. */
extern const struct probe_ops malloc_probe;
/* Counts of objects by type, GC pauses and library calls. The argument is the `struct trace`. */
extern const struct probe_ops calls_probe;
/* The request or job of each allocation, which becomes the context of its site. */
extern const struct probe_ops context_probe;
/* With that one: the counts of calls_probe for each request and job. Its argument is that trace. */
extern const struct probe_ops requests_probe;

/* A snapshot needs the sites of the objects that were live at its fork. With the attachment's lock
 * held throughout, it calls the first in the fork's pause and the second after it. The first tells
 * which objects will lack a site. */
struct heap_gaps objects_halt(const struct attachment *attachment);
MUST_CHECK struct error *objects_take_origins(struct attachment *attachment,
                                              struct origins **origins);
