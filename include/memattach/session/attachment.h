/* One process being profiled, from the plan to its restoration. */
#pragma once

#include "memattach/os/proc/headroom.h"
#include "memattach/session/plan.h"
#include "memattach/tally/tally.h"

#include <limits.h>
#include <pthread.h>

/* Where things stood at some time. */
struct milestone {
    double time, wall_time, cpu_seconds;
    struct ruby_counters counters;
    struct tally_facts facts;
    uint64_t dropped;
};

struct attachment {
    struct process process;
    struct settings settings;
    struct plan plan;
    char command[256], directory[PATH_MAX], name[PROC_NAME_SIZE];
    uint64_t program_kilobytes; /* as in its proc_status at the attach */

    /* attachment_drain() may be called from another thread, and the lock covers what it uses. */
    pthread_mutex_t lock;
    struct ring_reader *reader;
    struct tally *tally;
    struct native_reading *native; /* null without --native */
    struct error *read_error;
    struct holdover *holdover;               /* while a profile is being taken */
    struct last_allocation *last_allocation; /* for Ruby 1.8.7 */
    struct tracing *tracing;                 /* for `memattach trace` */

    struct milestone attached, interval_start, latest;
    struct VEC(struct profile_moment) timeline;
    double moment_spacing, longest_pause;
    uint64_t rss_bytes;
    struct headroom_gauge own_headroom; /* memattach's */
    double headroom_due_at;             /* when that is next measured */
    bool ran_out_of_headroom;
    size_t workers; /* Ruby children that are not being profiled */
    bool live, buffers_measured;
    bool counted_to_the_end; /* the VM's counter was read just as the hooks went */
    enum profile_ending ending;
};

/* Takes over `process`, and makes the plan. It removes what a dead profiler left, and changes
 * nothing else. */
MUST_CHECK struct error *attachment_create(struct attachment **attachment, struct process *process,
                                           const struct settings *settings);
/* Every hook is live once this succeeds. An error says whether the process was changed. */
MUST_CHECK struct error *attachment_start(struct attachment *attachment);
void attachment_destroy(struct attachment *attachment);

/* Reads the ring, and tells how many bytes were in it. */
uint64_t attachment_drain(struct attachment *attachment);
/* Takes the readings for the time line. False once it is time for attachment_finish(): the process
 * has gone, its ring cannot be read, or memory is running out. */
bool attachment_tick(struct attachment *attachment);
/* By `memattach detach`. */
bool attachment_is_asked_to_finish(const struct attachment *attachment);
/* Reads the sizes of live buffers, for the next profile. */
void attachment_measure_buffers(struct attachment *attachment);
/* Restores the process and those that it forked, and reads the last events. */
MUST_CHECK struct error *attachment_finish(struct attachment *attachment);

/* What has happened in this interval. With `end_interval`, the next one starts at that very event.
 */
MUST_CHECK struct error *attachment_profile(struct attachment *attachment, enum tally_detail detail,
                                            bool end_interval, struct profile **profile);
