/* Writes the code between a patched instruction and the agent, and journals the patches that lead
 * to it. None of this touches the process. */
#pragma once

#include "memattach/arch/sites.h"
#include "memattach/protocol/objects.h"

/* An injection that is being planned. `code` will run at journal_code(), and starts with the
 * agent's image. Stubs are appended after the `used` bytes. */
struct stub_area {
    struct journal *journal;
    uint8_t *code;
    size_t *used;
};

/* How allocations, or frees, reach the agent. Its parts are named by their offsets in the code. */
struct hook_route {
    struct objects_template exclusive; /* copied into each stub, and run while one Ractor runs */
    uint32_t parallel;  /* the function for when several run, or 0 to use the template then too */
    uint64_t saved;     /* the address of memory where the stub may keep registers */
    uint64_t countdown; /* the address of a 32-bit count of events to skip, or 0 */
};

struct hook_targets {
    /* By kind of hook: a HOOK function that takes the object, or 0 to take a route below. */
    uint32_t functions[HOOK_KIND_COUNT];
    struct hook_route allocation, free;
    struct objects_template hold_lane; /* goes around `allocation.parallel` */
    uint64_t single_ractor; /* the address of a word that is 0 once several Ractors run */
};

MUST_CHECK struct error *stubs_write_hooks(struct stub_area area, const struct image *ruby,
                                           const struct ruby_sites *sites,
                                           const struct hook_targets *targets);

/* A wrapper that sees a library call return needs a frame that an unwinder can get through, and our
 * code has no unwind tables. So it builds the frame of one of Ruby's own functions. */
struct call_frame {
    /* From the caller. */
    uint64_t locals;         /* the bytes that the wrapper needs in it */
    uint8_t cookie_offset;   /* where among those it keeps the journal's cookie */
    uint64_t body, returned; /* the agent's code for before the call, and for after it */
    /* Filled in. */
    uint64_t entry;          /* builds the frame and goes to `body`, unless the switch is off */
    uint64_t return_address; /* for the callee. It is in Ruby, and leads to `returned` */
    uint64_t epilogue;       /* takes the frame down and returns the callee's result */
    uint64_t bytes;          /* below the caller's return address */
};

MUST_CHECK struct error *stubs_write_call_frame(struct stub_area area, const struct image *ruby,
                                                struct call_frame *frame);

/* A wrapper for arch/library.h that goes on to `target`, with `number` and any `extra` but 0 where
 * the agent's assembly expects them. With `extra` it suits functions of up to three arguments. */
MUST_CHECK struct error *stubs_write_numbered_entry(struct stub_area area, uint64_t target,
                                                    uint32_t number, uint32_t extra,
                                                    uint64_t *entry);
