/* What any memattach, living or dead, has put into a process. A survey changes nothing. */
#pragma once

#include "memattach/os/proc/maps.h"
#include "memattach/os/proc/process.h"
#include "memattach/protocol/journal.h"

struct survey {
    struct maps maps;
    struct VEC(struct journal) journals;
    struct VEC(uint64_t) stubs;
    struct id_list descriptors;
    struct id_list copies; /* forked for a snapshot, and now dead or dying */
};

/* `survey` starts zeroed. */
MUST_CHECK struct error *survey_take(struct survey *survey, const struct process *process);
void survey_deinit(struct survey *survey);

bool survey_is_clean(const struct survey *survey);
/* The PID of a living profiler that is attached, or 0. */
int survey_owner(const struct survey *survey, const struct process *process);
/* Whether that profiler takes REQUEST_YIELD. */
bool survey_owner_yields(const struct survey *survey, const struct process *process);
/* Asks it of every living profiler. */
void survey_ask(const struct survey *survey, const struct process *process,
                enum profiler_request request);

bool is_our_mapping(const struct mapping *mapping);
bool is_our_descriptor(pid_t pid, int fd);
