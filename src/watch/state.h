/* The inside of a watch, for the files of this folder. Times are by clock_now(). */
#pragma once

#include "memattach/analysis/causes.h"
#include "memattach/analysis/past.h"
#include "memattach/base/allowance.h"
#include "memattach/base/scope.h"
#include "memattach/model/running_total.h"
#include "memattach/os/proc/child.h"
#include "memattach/os/proc/headroom.h"
#include "memattach/session/family.h"
#include "memattach/session/session.h"
#include "memattach/tally/glance.h"
#include "memattach/watch/status.h"

#include <pthread.h>

#define BASELINES 8
#define JUMP_SECONDS 60 /* within which a rise is a jump */

/* The latest run of one id. */
struct sighting {
    struct known_run run;
    double since;
    bool is_under_way;
};

/* What memattach samples in a process. All of it starts anew with each attach. */
struct sampling {
    struct attachment *attachment; /* null while it is not attached */
    double polled_at, interval_due_at;
    bool has_run, is_crowded;             /* in this interval */
    uint64_t cpu_ticks, highest_rss;      /* at that poll */
    struct poll_reading readings[2];      /* of that poll, and of the one before in this interval */
    struct VEC(struct sighting) runs;     /* by id, less 1 */
    struct baseline baselines[BASELINES]; /* at the ends of intervals, the latest first */
};

/* An incident that is under way. */
struct episode {
    bool is_open, is_urgent;
    struct incident incident;
    struct incident_moment start;
    struct baseline baseline;
    uint64_t step; /* the least rise that shows that it goes on */
    uint64_t marked_bytes;
    double marked_at;               /* the last such rise */
    uint64_t sampled_peak;          /* of the interval that the causes are from */
    uint64_t runs_bytes;            /* that the incident's runs had live */
    uint32_t main_run, main_serial; /* the one that had most; 0 for none */

    double judged_at;
    uint64_t judged_peak;
    int counted_trigger; /* plus 1; 0 while it is no incident */
    char *name;          /* null until it is saved */
};

struct watched {
    struct process process;
    struct cgroup cgroup;
    struct proc_stat stat;
    struct watched_status status;
    struct incident_moments past;
    struct sampling sampling;
    struct episode episode;
    char directory[PATH_MAX];

    double started_at; /* the process, or the program that it has called exec for */
    bool is_lent;      /* to another memattach */
    double attach_due_at;
    unsigned failed_attaches; /* in a row */
    double calm_since;        /* a rise before this has been dealt with */
    struct allowance allowance;
    uint64_t largest_rise, skipped; /* the latter since the last saved incident */

    double cgroup_read_at, oom_kill_at;
    uint64_t cgroup_id, cgroup_read_rss, oom_kills;
    bool knows_oom_kills, is_over_limit;

    struct memory_parts earlier_parts; /* before `status.memory` */
    double parts_at, parts_due_at;

    double growth_due_at, growth_since;
    uint64_t growth_floor; /* RSS must pass this for its growth to be looked into again */
    unsigned growth_checks;

    /* The watch's lock covers these. */
    struct watched_status published;
    struct running_total profiles[WATCH_PROFILES];
};

/* A run of `memattach leaks` on a process that grows steadily. */
struct leak_check {
    struct watched *watched; /* null if there is none */
    struct child child;
    int output, messages; /* memfds */
    double deadline;
    bool needs_growing; /* without that verdict there is no incident */
    struct incident incident;
};

struct watch {
    struct watch_options options;
    struct session *session;
    struct error *unrestored;
    double now;
    bool has_started, is_ending;

    struct family family;
    double scan_due_at;
    struct allowance attach_seconds, incidents, kills;
    double parts_due_at, machine_read_at, machine_oom_kill_at;
    uint64_t machine_oom_kills;
    struct leak_check leak_check;

    /* The main thread changes these only with the lock. */
    pthread_mutex_t lock;
    struct VEC(struct watched *) processes;
    struct watch_status totals;     /* with no processes */
    struct running_total allocated; /* by all processes, also those that have gone */
    double renewal_due_at;
};

#define NOTIFY(watch, ...) (watch)->options.settings.notify(__VA_ARGS__)

/* watch.c */

/* Tells the user of the error, if there is one, and frees it. */
void watch_complain(struct watch *watch, const struct watched *watched, struct error *error);
/* Adds 1 to one of `totals`. */
void watch_count(struct watch *watch, uint64_t *counter);
/* Takes over `process`. */
MUST_CHECK struct error *watch_add(struct watch *watch, struct process *process);

/* roster.c: which processes are watched. */

MUST_CHECK struct error *roster_start(struct watch *watch);
void roster_scan(struct watch *watch);
/* Whether a process that is not watched may yet be. */
bool roster_expects_more(const struct watch *watch);
/* For a watched process that has called exec. */
void roster_reconsider(struct watch *watch, pid_t pid);

/* sampling.c */

/* Attaches, if that is due. False if the process no longer runs Ruby. */
bool sampling_attach(struct watch *watch, struct watched *watched);
/* Restores the process, reads its last events, and ends the interval. */
enum profile_ending sampling_let_go(struct watch *watch, struct watched *watched);
/* Reads the VM's counters and the samples, if that is due. It raises `peak` to an estimate of any
 * RSS that came and went unseen. False once the attachment is of no more use. */
bool sampling_poll(struct watch *watch, struct watched *watched, uint64_t *peak);
bool sampling_interval_is_over(const struct watch *watch, const struct sampling *sampling);
/* Also gives an open episode its causes, if this interval has its highest peak. */
void sampling_end_interval(struct watch *watch, struct watched *watched);
/* The latest one from `time` or before, if there is one. */
const struct baseline *sampling_baseline(const struct sampling *sampling, double time);

/* limits.c */

/* Reads the cgroup's figures, if that is due or `forced`. */
void limits_read(struct watch *watch, struct watched *watched, bool forced);
/* True once each time that the limit is passed, and for only one process of a cgroup. */
bool limits_newly_passed(struct watch *watch, struct watched *watched, uint64_t peak);
/* For a process that has ended. Gives the signal, or 0 after an ordinary end. */
int limits_killing_signal(struct watch *watch, struct watched *watched, bool *out_of_memory);

/* episode.c */

/* Opens, follows, saves and closes the process's episode. `peak` is its RSS in this tick. */
void episode_advance(struct watch *watch, struct watched *watched, uint64_t peak);
/* Opens an episode if there is none, and gives it this trigger. */
void episode_escalate(struct watch *watch, struct watched *watched, enum trigger trigger,
                      uint64_t peak);
/* Saves what is not saved yet. */
void episode_close(struct watch *watch, struct watched *watched);

/* saving.c */

/* Adds what is known of the process, and its past from `since` on. */
MUST_CHECK struct error *describe_process(struct incident *incident, const struct watched *watched,
                                          double since);
/* Counts a new incident, or one with a new trigger. */
void count_incident(struct watch *watch, struct watched *watched, enum trigger trigger);
/* Whether the rate limits let a new incident be saved. */
bool admit_incident(struct watch *watch, struct watched *watched, struct incident *incident);
void save_incident(struct watch *watch, const struct incident *incident, char **name, bool is_news);

/* totals.c: adds an interval to what all processes have allocated. The caller has the lock. */
MUST_CHECK struct error *totals_add(struct watch *watch, const struct profile *interval);

/* parts.c: divides RSS into its parts, if that is due or `wanted`. */
void parts_measure(struct watch *watch, struct watched *watched, bool wanted);

/* growth.c */

/* Starts the leak check, if the process has grown steadily. */
void growth_look(struct watch *watch, struct watched *watched);
/* Deals with a leak check that has ended. With `ends_it`, it makes that happen first. */
void growth_follow(struct watch *watch, bool ends_it);
