/* The control flow of one function, with the cold parts that the compiler split off. */
#pragma once

#include "search.h"

#define FLOW_NONE UINT32_MAX

struct flow_node {
    uint32_t next, taken; /* successors: the following instruction, and a jump's target */
    bool joined;          /* a jump lands here */
    bool is_case;         /* a switch may land here */
    bool calls_out;       /* it calls code that the compiler could not see, and comes back */
    bool leaves;          /* it returns, or can jump out of the function */
};

/* Node 0 is the entry. A call that never returns has no successor and does not leave. */
struct flow {
    struct instructions code;
    struct flow_node *nodes; /* one for each instruction */
    bool whole;              /* everything could be decoded */
    /* Some node calls out. Otherwise gcc may have let its callers keep
     * values in caller-saved registers that it happens not to use. */
    bool calls_out;
};

MUST_CHECK struct error *flow_init(struct flow *flow, const struct image *image,
                                   struct range function);
void flow_deinit(struct flow *flow);

/* The node of the instruction at `address`, or FLOW_NONE. */
uint32_t flow_find(const struct flow *flow, uint64_t address);

/* Sets `reached` for `from` and all that can follow it, but does not go on past a barrier. */
MUST_CHECK struct error *flow_reach(const struct flow *flow, uint32_t from, const bool *barriers,
                                    bool *reached);

/* Whether the flags that `node` receives may be read. */
bool flow_needs_flags(const struct flow *flow, uint32_t node);

/* Which of rsi, rdi and r8 to r11 hold nothing that is needed on entry to `node`. */
unsigned flow_spare_registers(const struct flow *flow, uint32_t node);

/* The symbol that a call or jump reaches through the GOT or the PLT, or null. */
const char *code_imported_callee(const struct image *image, const struct x86_instruction *call);
