/* Keeps a record of each request and job for `trace --requests`. The calls part asks which one a
 * thread works for, to count for that too. */
#pragma once

#include "../calls/agent.h"

extern const struct requests_config requests_config;
extern struct requests_state requests_state;

#define RECORDS ((struct requests_shared *)(uintptr_t)requests_config.shared)

/* records.c */

/* For each new object: finds where runs start and end, and counts the object in its own. */
void track_request(uint32_t index, uint64_t object, struct lane *lane);
/* The record that this thread works for, or null. */
struct request_record *current_request(uint32_t index);
/* Its meters for a call that may block. This also notices if the run has ended. */
struct meter *request_meters(uint32_t index);

/* retention.c */

/* Records an object of the run with this id, where the objects probe does not. */
void record_without_line(struct lane *lane, struct ring_header *ring, uint32_t id, uint64_t object);

/* usage.c */

/* Reads the thread's CPU time and resource usage. False if a seccomp filter forbids that. */
bool read_usage(struct thread_usage *usage);
