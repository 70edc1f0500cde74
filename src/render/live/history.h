/* What the profiles so far have said about each process, and about their sum. However long it runs,
 * it keeps a fixed amount for each site. */
#pragma once

#include "memattach/analysis/selection.h"

#define TREND_POINTS 16

struct site_history {
    uint64_t allocated;
    double rate;
    /* The fewest survivors in each stretch of time, or of blocks from malloc the fewest live bytes.
     * Old garbage comes and goes, and hardly shows. */
    float minima[TREND_POINTS];
};

/* Counts run from the attach, through all intervals. */
struct sample {
    double seconds, rss_bytes, allocated, live, live_bytes, minor_gcs, major_gcs;
};

/* Identifies an attach: a process gets a new identity when it execs. That of the sum is zero. */
struct identity {
    int pid;
    double attached_at;
};

struct track {
    struct identity identity;
    bool is_native;
    bool is_pss;                 /* the samples' `rss_bytes` are PSS */
    double started_at, duration; /* of the latest profile */
    struct sample counted;       /* that profile's counts, which restart with each interval */
    struct VEC(struct sample) samples;
    double spacing, rate;

    struct intern_table site_keys;
    struct VEC(struct site_history) sites;
    size_t points; /* of `minima` in use */
    double stretch_seconds;
};

struct history VEC(struct track);

/* `identity` names `process`, and `selection` is of that profile or of its native one. */
MUST_CHECK struct error *history_add(struct history *history, struct identity identity,
                                     const struct profile *process,
                                     const struct selection *selection, double seconds);
void history_deinit(struct history *history);

struct identity identity_of(const struct profile *process);
bool identity_equals(struct identity a, struct identity b);

/* Each is null if there is none. */
struct track *history_find(const struct history *history, struct identity identity);
const struct site_history *track_find_site(const struct track *track,
                                           const struct profile_site *site);

const struct sample *track_latest(const struct track *track);
/* Between two samples, it lies on the line that joins them. */
struct sample track_at(const struct track *track, double seconds);
