/* Undoes injections, from what is in the process alone, however far they got. */
#pragma once

#include "memattach/inject/survey.h"

struct removal {
    /* What to do. */
    uint64_t only_cookie; /* this injection, whoever owns it; 0 is all of dead profilers */
    bool despite_owner;   /* those of living profilers too */
    bool allow_seccomp;
    /* Called with the process stopped, as soon as its code is original again. May be null. */
    void (*on_unpatched)(void *context);
    void *context;

    /* What happened. */
    bool found;     /* something was there to remove once the process was stopped */
    bool unpatched; /* no patch is left, so after a failure at most inert mappings are */
    double longest_pause;
};

/* Tries again after a failure. ERROR_GONE means that the process has exited. */
MUST_CHECK struct error *removal_run(struct removal *removal, const struct process *process);
