/* What the readings of one process show. */
#pragma once

#include "memattach/leaks/verdict.h"

struct judge {
    struct verdict *verdict;
    struct intern_table known;
    bool subprocesses;
};

/* Adds its findings to the verdict. `lacks` tells that there is too little to go by. */
MUST_CHECK struct error *judge_process(struct judge *judge, struct verdict_process *process,
                                       bool *lacks);
