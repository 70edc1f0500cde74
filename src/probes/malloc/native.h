/* What --native adds to a plan and to an attachment. Without it, each of these does nothing. */
#pragma once

#include "memattach/session/attachment.h"

/* native_plan.c */

/* Comes after the stubs are written. */
MUST_CHECK struct error *native_plan(struct plan *plan, const struct settings *settings);
/* In the stop, with the main thread's fs base. */
void native_complete(struct plan *plan, uint64_t thread_pointer);
void native_plan_destroy(struct native_plan *native);
/* Looks for helpers in the libraries that are new. */
MUST_CHECK struct error *native_find_helpers(struct plan *plan, const struct maps *maps);

/* native_threads.c */

/* In the stop, once the data region is there. */
MUST_CHECK struct error *native_enter_threads(const struct plan *plan, const struct tracee *tracee);

/* native_reading.c */

/* In the stop, once the shared region is there. */
MUST_CHECK struct error *native_start(struct attachment *attachment);
void native_destroy(struct native_reading *native);
/* At each tick, without the lock. */
void native_tick(struct attachment *attachment);
/* Divides RSS for the next profile, without the lock. */
void native_measure_memory(struct attachment *attachment);
/* These three need the lock. */
uint64_t native_dropped(const struct attachment *attachment);
MUST_CHECK struct error *native_drain(struct attachment *attachment, bool last, uint64_t *bytes);
MUST_CHECK struct error *native_set_aside(struct attachment *attachment, struct backlog *backlog,
                                          uint64_t *bytes);
/* These two are for a holdover. */
MUST_CHECK struct error *native_replay(struct attachment *attachment,
                                       const struct backlog *backlog);
MUST_CHECK struct error *native_profile(struct attachment *attachment, bool end_interval,
                                        struct profile *profile);
