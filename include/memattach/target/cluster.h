/* Measures the memory of some Ruby processes, and changes nothing in them. */
#pragma once

#include "memattach/model/explanation.h"
#include "memattach/os/proc/process.h"

struct cluster_choice {
    const int *pids;
    size_t count;
    bool with_descendants; /* that run Ruby, at any depth */
    bool with_secrets;     /* in their commands */
};

/* `explanation` starts zeroed, and needs explanation_deinit() also after an error. Its processes
 * are in order of size, the largest first. */
MUST_CHECK struct error *cluster_measure(struct cluster_choice choice,
                                         struct explanation *explanation);
void explanation_deinit(struct explanation *explanation);
