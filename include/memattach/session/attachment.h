/* One process being profiled, from the plan to its restoration. */
#pragma once

#include "memattach/os/proc/process.h"
#include "memattach/protocol/journal.h"
#include "memattach/ruby/vm.h"
#include "memattach/session/settings.h"
#include "memattach/tally/tally.h"

#include <limits.h>

struct attachment;

/* The process's counters at one time. */
struct readings {
    double time, wall_time, cpu_seconds;
    uint64_t rss_bytes;
    struct ruby_counters counters;
    /* From the probes, since the attach. */
    uint64_t allocated, live; /* objects, scaled up by the sample rate */
    uint64_t counted_moves;   /* by compaction, which the VM has counted as allocations */
    uint64_t dropped;         /* events of any kind */
};

struct attachment_status {
    char command[256], directory[PATH_MAX];
    struct readings attached, interval_start, latest;
    double longest_pause; /* in this interval */
    enum profile_ending ending;
    bool counted_to_the_end; /* the VM's counters were read just as the hooks were removed */
};

/* For the main thread. Each result lasts as long as the attachment. */
const struct process *attachment_process(const struct attachment *attachment);
const struct ruby_vm *attachment_vm(const struct attachment *attachment);
const struct settings *attachment_settings(const struct attachment *attachment);
const struct attachment_status *attachment_status(const struct attachment *attachment);
/* Null unless it has a probe of this kind. */
struct probe *attachment_probe(const struct attachment *attachment, const struct probe_ops *ops);

/* False once the process has exited, called exec, or been restored by another memattach. */
bool attachment_is_patched(const struct attachment *attachment);
enum profiler_request attachment_request(const struct attachment *attachment);
/* Only for one that session_restore() has handed over. */
void attachment_destroy(struct attachment *attachment);
/* For a pause that the caller has caused, so that the profile reports it too. */
void attachment_note_pause(struct attachment *attachment, double seconds);

/* The lock keeps the drainer thread away from the probes. Buffers fill up while it is held. */
void attachment_lock(struct attachment *attachment);
void attachment_unlock(struct attachment *attachment);
/* Needs the lock. Gives the error that has ended the reading of events, if any; it keeps that. */
const struct error *attachment_drain_locked(struct attachment *attachment);

/* Updates the readings and the time line. False once the session should finish with the process:
 * it has gone, its events cannot be read, or memory is running out. */
bool attachment_tick(struct attachment *attachment);
/* Reads the sizes of live Strings and Arrays, for the next profile. */
void attachment_measure_buffers(struct attachment *attachment);
/* What has happened in this interval. With `end_interval`, the next one starts at that very event.
 */
MUST_CHECK struct error *attachment_profile(struct attachment *attachment, enum tally_detail detail,
                                            bool end_interval, struct profile **profile);
