/* A finished profile: plain data that every format renders and the JSON format saves whole. */
#pragma once

#include "memattach/base/intern.h"
#include "memattach/model/memory_parts.h"

/* Objects by the GCs that they survived: 0, 1, 2, and 3 or more (Ruby's old generation). */
#define PROFILE_AGES 4
#define PROFILE_NO_FILE "(none)"
#define PROFILE_NO_CONTEXT "(no request or job)"

/* Every member is a uint64_t, so that code may treat them alike. Bytes are slot bytes unless the
 * name says otherwise. */
struct profile_counts {
    uint64_t allocated, freed, live; /* allocated = freed + live */
    uint64_t allocated_bytes, live_bytes;
    /* What Ruby took from malloc or its transient heap at this line, also for older objects. */
    uint64_t allocated_owned_bytes, live_owned_bytes, peak_owned_bytes;
    uint64_t byte_samples;          /* of small blocks; with any, owned bytes are an estimate */
    uint64_t live_buffer_bytes;     /* of the live Strings and Arrays, wherever those grew */
    uint64_t peak_live, peak_bytes; /* at the moment when the process's total bytes peaked */
    /* With --interval: allocated in an earlier interval and still live, so in none of the above.
     * These bytes include owned ones. */
    uint64_t earlier_live, earlier_bytes;
    uint64_t freed_by_age[PROFILE_AGES], live_by_age[PROFILE_AGES];
};

/* Unique by file, line, class and context. */
struct profile_site {
    const char *file, *class_name;
    uint32_t line;
    struct profile_counts counts;
    const char *context; /* the name of the request or job that allocated; null for none */
};

/* What the sites of a context do not say. Unique by name. */
struct profile_context {
    const char *name;
    bool is_job;
    uint64_t count; /* of the runs that began in this profile */
    /* Requests that went on from this route to an action, and left here what they had allocated. */
    uint64_t passed_on;
    uint64_t largest_peak_bytes; /* the most that one run had live of its own; an estimate */
};

/* What its counts are divided by, for those of one run. */
static inline uint64_t profile_context_runs(const struct profile_context *context)
{
    return context->count + context->passed_on;
}

struct profile_frame {
    const char *label;  /* without its owner: "block in run" */
    const char *method; /* with its owner where that is known: "block in Importer#run" */
    const char *file;   /* for a C method, the caller's file and line, as in Ruby's backtraces */
    uint32_t line;
    bool is_c;
};

/* One call stack of a site. The counts are estimates unless `stack_rate` is 1, and those of a
 * site's stacks add up to the site's own. A site with no sample has no stack. */
struct profile_stack {
    uint32_t site;   /* index in `sites` */
    uint32_t frames; /* id in `frame_lists`: uint32_t indexes in `frames`, innermost first */
    bool cut;        /* the outermost frames are missing */
    uint64_t samples;
    struct profile_counts counts;
    const char *saved_context; /* only while a file is read */
};

/* Counts run from the start of the profile. */
struct profile_moment {
    double seconds;
    uint64_t rss_bytes, allocated, live, minor_gcs, major_gcs;
    uint64_t pss_bytes; /* 0 if it was not read. Like RSS, it leaves out memattach's own memory */
};

/* Something that a reader must know to trust the numbers. Every format shows these. */
struct profile_warning {
    const char *code; /* stable, for programs: "dropped", "incomplete" */
    const char *message;
};

enum profile_ending {
    PROFILE_RUNNING, /* still attached */
    PROFILE_RESTORED,
    PROFILE_EXITED,
    PROFILE_EXECED,
    PROFILE_LEFT_INERT,     /* Ruby's code is restored, but a page of memattach's is still mapped */
    PROFILE_NOT_RESTORED,   /* `memattach detach` is needed */
    PROFILE_UNKNOWN_ENDING, /* a saved file has none that this release knows */
};

struct profile_list VEC(struct profile *);

/* Strings are valid UTF-8, never null, and interned in `strings`; they may hold control
 * characters. */
struct profile {
    struct intern_table strings, frame_lists;

    int pid; /* in a sum, that of the first process */
    const char *ruby_version, *command;
    const char *directory;  /* the target's working directory, to shorten project paths */
    const char *hook_style; /* "fast path", "forced slow path" or "mixed" */
    double started_at;      /* seconds since 1970 */
    double attached_at;     /* the same in all intervals of one attach; 0 means `started_at` */
    double duration_seconds, longest_pause_seconds, peak_seconds;
    double estimated_overhead; /* only passed on from a saved file that has one; else negative */
    enum profile_ending ending;

    uint32_t sample_rate; /* above 1, every count is an estimate, already scaled up */
    uint32_t stack_rate;  /* 0 is no stacks */
    bool buffers_measured;
    bool owned_bytes_counted; /* otherwise the only owned bytes are the live buffers */
    bool vm_allocated_known;
    uint64_t dropped, vm_allocated;

    struct profile_counts totals; /* the sum of `sites` */
    struct VEC(struct profile_site) sites;
    struct VEC(struct profile_context) contexts; /* a site's context may be missing here */
    struct VEC(struct profile_frame) frames;
    struct VEC(struct profile_stack) stacks;
    struct VEC(struct profile_moment) timeline;
    struct VEC(struct profile_warning) warnings;
    struct profile_list processes; /* owned; only in the sum of several processes */

    /* With --native; see native.h. */
    struct profile *native; /* owned, or null */
    struct memory_parts memory;
};

MUST_CHECK struct error *profile_create(struct profile **profile);
/* For AUTO(). */
void profile_release(struct profile **pointer);
/* Releases the profiles too. */
void profile_list_deinit(struct profile_list *list);

/* A sum of RSS counts shared pages many times, so a sum of processes shows PSS if it has that. */
bool profile_shows_pss(const struct profile *profile);
/* PSS or RSS, accordingly. */
uint64_t profile_memory_at(const struct profile *profile, const struct profile_moment *moment);

/* Interns text of any encoding as one of the profile's strings. */
MUST_CHECK struct error *profile_text(struct profile *profile, const char *text, const char **copy);
MUST_CHECK struct error *profile_warn(struct profile *profile, const char *code, const char *format,
                                      ...) PRINTF_LIKE(3, 4);
/* The name is one of the profile's strings. A context that it has already is added to. */
MUST_CHECK struct error *profile_add_context(struct profile *profile,
                                             struct profile_context context);
/* Null if there is none. `name` may be any string, or null. */
const struct profile_context *profile_find_context(const struct profile *profile, const char *name);
void profile_counts_add(struct profile_counts *sum, const struct profile_counts *counts);

/* Indexes in `profile->frames`, innermost first. A null stack has none. */
const uint32_t *profile_stack_frames(const struct profile *profile,
                                     const struct profile_stack *stack, size_t *count);
/* The method with its owner where that is known, else the label. */
const char *profile_frame_name(const struct profile_frame *frame);
