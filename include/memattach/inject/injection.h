/* Puts code, data and patches into a process. Every state on the way is one that the process can be
 * left in, and inject/removal.h undoes any of them. */
#pragma once

#include "memattach/arch/stubs.h"
#include "memattach/os/proc/maps.h"
#include "memattach/os/tracee/tracee.h"

struct injection {
    struct journal journal; /* the caller adds the patches */
    uint8_t *code;          /* the caller fills it; it will run at journal_code() */
    size_t code_used;
    size_t applied_code, applied_entries; /* how much of each the process has */
    uint64_t stub;                        /* for remote calls */
    struct shared_header *shared;         /* our own mapping, once applied */
};

static inline struct stub_area injection_stub_area(struct injection *injection)
{
    return (struct stub_area){&injection->journal, injection->code, &injection->code_used};
}

struct injection_sizes {
    uint64_t code, data, shared; /* multiples of the page size */
};

/* Chooses addresses, with code and data within BRANCH_REACH of `near`. Changes nothing. */
MUST_CHECK struct error *injection_init(struct injection *injection, const struct process *process,
                                        const struct maps *maps, struct range near,
                                        struct injection_sizes sizes);
/* Frees our side only. Takes a zeroed one too. */
void injection_deinit(struct injection *injection);

/* Whether injection_apply() would go ahead. Changes nothing. */
MUST_CHECK struct error *injection_check(struct injection *injection, struct tracee *tracee,
                                         bool allow_seccomp);
/* Maps, patches and sets the switch. `changed` tells after a failure whether to clean up. */
MUST_CHECK struct error *injection_apply(struct injection *injection, struct tracee *tracee,
                                         bool allow_seccomp, bool *changed);

/* Applies the code and patches that have been added since. They are written in that order, and
 * journalled before the first patch. */
MUST_CHECK struct error *injection_extend(struct injection *injection, struct tracee *tracee);
/* Takes back those that the process does not have. */
void injection_forget_unapplied(struct injection *injection);
