/* What `memattach watch` saves when a process's memory goes wrong: plain data that JSON saves
 * whole.
 */
#pragma once

#include "memattach/model/verdict.h"

/* An incident that goes on to a later one of these takes that trigger. */
enum trigger {
    TRIGGER_GROWTH,
    TRIGGER_JUMP,
    TRIGGER_LIMIT,
    TRIGGER_KILLED,
    TRIGGERS
};

/* What one line of the application added, in one request or job. */
struct incident_cause {
    const char *file, *method; /* of the innermost frame, if no frame is the application's */
    uint32_t line;
    const char *context; /* null for none */
    uint64_t bytes;
    bool is_loading;                        /* it ran below `require`; not saved */
    struct VEC(struct profile_frame) stack; /* that has the most of the bytes; innermost first */
};

/* A request or job: one run of it, or all of its runs in some time. */
struct incident_run {
    const char *name;
    bool is_job;
    uint64_t bytes;
    double seconds;
};

struct incident_runs VEC(struct incident_run);

/* A reading, which stands for the time since the one before it. */
struct incident_moment {
    double time;
    uint64_t rss_bytes, least_rss_bytes; /* the most and the least in that time */
    uint64_t live_bytes;                 /* an estimate of what was allocated since the attach */
    uint64_t allocated, gcs, major_gcs;  /* the VM's own counts */
};

struct incident_moments VEC(struct incident_moment);

/* A zeroed one is empty. Its text is in `strings`, and comes from the target. Times are in seconds
 * since 1970. */
struct incident {
    struct intern_table strings;
    enum trigger trigger;
    int pid;
    double time;
    const char *command, *directory, *ruby_version, *cgroup;

    uint64_t rss_before_bytes, rss_peak_bytes;
    uint64_t rss_after_bytes; /* when it was saved; 0 if the process had gone */
    double rise_seconds;
    uint64_t limit_bytes;       /* of its cgroup, or the one given for RSS; 0 for none */
    uint64_t cgroup_used_bytes; /* 0 unless the limit is the cgroup's */
    uint32_t signal;            /* that killed it; 0 if that is not known */
    bool out_of_memory;         /* the OOM killer did that */
    uint64_t skipped_before;    /* incidents since the last saved one, lost to the rate limit */

    bool sampled;                             /* memattach was attached, and so could find causes */
    uint64_t explained_bytes;                 /* by all causes, listed or not */
    uint64_t largest_run_peak_bytes;          /* the most that one request or job had live */
    struct VEC(struct incident_cause) causes; /* the largest first */
    struct incident_runs under_way;           /* with what each had live, and for how long it ran */
    struct incident_runs recent;              /* with what each allocated, and in how long */
    struct incident_moments timeline;
    struct memory_parts memory_before, memory_after;
    struct VEC(struct profile_warning) warnings;

    /* For steady growth: what `leaks` saved, and the same as a model. Else null and empty. */
    json_t *saved_verdict;
    struct verdict verdict;
};

extern const char *const trigger_names[TRIGGERS];

void incident_deinit(struct incident *incident);
/* Keeps the `most` with the most bytes, the largest first. */
void incident_sort_runs(struct incident_runs *runs, size_t most);
/* Empties the causes and their sum. */
void incident_clear_causes(struct incident *incident);
/* Interns text of any encoding as one of the incident's strings. Null stays null. */
MUST_CHECK struct error *incident_text(struct incident *incident, const char *text,
                                       const char **copy);
/* Keeps one warning for each code. */
MUST_CHECK struct error *incident_warn(struct incident *incident, const char *code,
                                       const char *message);
/* Takes a reference to the JSON of `memattach leaks`, which is untrusted. */
MUST_CHECK struct error *incident_set_verdict(struct incident *incident, json_t *saved);

static inline uint64_t incident_rise(const struct incident *incident)
{
    uint64_t before = incident->rss_before_bytes, peak = incident->rss_peak_bytes;
    return peak > before ? peak - before : 0;
}

/* `summary` is a sentence or two, for whoever passes the file on with other tools. Failed writes
 * are left in the stream's error flag. */
MUST_CHECK struct error *incident_save(FILE *file, const struct incident *incident,
                                       const char *summary);
/* Whether the file starts as an incident does. What this reads, it puts back. */
bool incident_file_is_next(gzFile file);
/* The file is untrusted. `incident` starts zeroed, and needs incident_deinit() also after an error.
 */
MUST_CHECK struct error *incident_load(gzFile file, struct incident *incident);
