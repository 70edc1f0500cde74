/* What the readings of one process show. */
#pragma once

#include "memattach/analysis/judge.h"

struct judge {
    struct verdict *verdict;
    struct intern_table known;
    bool subprocesses;
};

/* Adds its findings to the verdict. `lacks` tells that there is too little to go by. */
MUST_CHECK struct error *judge_process(struct judge *judge, struct verdict_process *process,
                                       bool *lacks);

/* With --native, it adds those among blocks from malloc, once the others are there. `gain` is the
 * bytes by which these grew. */
MUST_CHECK struct error *judge_blocks(struct judge *judge, struct verdict_process *process,
                                      uint64_t *gain);
