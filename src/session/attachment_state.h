/* The inside of an attachment, for the files of the session. */
#pragma once

#include "memattach/os/proc/headroom.h"
#include "memattach/session/probe.h"

#include <pthread.h>

/* The events of each probe that wait in our own memory while a profile is being taken. */
struct backlogs {
    struct backlog of_probe[PROBE_LIMIT];
};

struct attachment {
    struct process process;
    struct settings settings;
    struct plan plan;
    struct attachment_status status;
    char name[PROC_NAME_SIZE];
    uint64_t program_kilobytes; /* as in its proc_status at the attach */
    bool live, buffers_measured;
    size_t workers; /* Ruby children that are not being profiled */

    /* The lock covers these, and whatever the probes use to drain. */
    pthread_mutex_t lock;
    struct error *read_error;
    bool is_filling; /* the main thread has the probes' counts to itself */
    struct backlogs backlogs;
    struct error *backlog_error; /* of reading; it comes after the events in `backlogs` */

    struct VEC(struct profile_moment) timeline;
    double moment_spacing;
    uint64_t sharing_bytes; /* RSS less PSS, when that was last read */
    double pss_due_at;
    bool has_pss;
    struct cgroup own_cgroup; /* memattach's, of memory */
    double headroom_due_at;   /* when its headroom is next measured */
    bool ran_out_of_headroom;
};

/* attachment.c */

/* Takes over `process`, and makes the plan. It removes what a dead profiler left, and changes
 * nothing else. */
MUST_CHECK struct error *attachment_create(struct attachment **attachment, struct process *process,
                                           const struct settings *settings);
/* Every hook is live once this succeeds. An error says whether the process was changed. */
MUST_CHECK struct error *attachment_start(struct attachment *attachment);
/* Restores the process and those that it forked, and reads the last events. */
MUST_CHECK struct error *attachment_finish(struct attachment *attachment);

/* readings.c */

/* For the drainer thread. Tells how many bytes it has read. */
uint64_t attachment_drain(struct attachment *attachment);
/* These two need no lock. The first is quick enough for a pause, where alone it is exact. */
void take_vm_readings(const struct attachment *attachment, struct readings *readings);
void take_usage_readings(struct attachment *attachment);
/* These three need the lock. */
uint64_t drain_probes(struct attachment *attachment, bool last);
void take_probe_readings(const struct attachment *attachment, struct readings *readings);
void take_readings(struct attachment *attachment);
/* Adds the latest readings to the time line, if `forced` or due. */
void add_moment(struct attachment *attachment, bool forced);

/* backlogs.c: these take the place of drain_probes() while `is_filling`. */

/* Needs the lock. */
uint64_t backlogs_grow(struct attachment *attachment);
/* Counts what has come meanwhile, and clears `is_filling`. It takes the lock itself. */
void backlogs_replay(struct attachment *attachment);

/* own_memory.c: at each tick. False once the profile has to end. */
bool own_memory_lasts(struct attachment *attachment);

/* footprint.c: the process's memory without memattach's own. */

uint64_t rss_without_ours(const struct attachment *attachment, uint64_t rss_bytes);
/* Reads how much the process shares, if PSS is wanted, and `forced` or due. */
void read_sharing(struct attachment *attachment, bool forced);
/* From that reading; 0 before the first. */
uint64_t estimate_pss(const struct attachment *attachment, uint64_t rss_bytes);

/* summary.c */
void measure_at_end(struct attachment *attachment);
