/* What the stubs of all agents have in common. */
#pragma once

#include "../code/emit.h"
#include "../sites/hooks.h"
#include "memattach/arch/stubs.h"

#define STUB_ALIGNMENT 64

#define PATCH_AT(place)                                                                            \
    {                                                                                              \
        .bytes = (uint8_t[8]){0}, .capacity = 8, .address = (place)                                \
    }

/* The unused part of the area, which area_keep() marks as used unless the writing has failed. */
struct x86_code area_code(struct stub_area area);
MUST_CHECK struct error *area_keep(struct stub_area area, const struct x86_code *code);

/* Calls a HOOK function on the thread's own stack, below its red zone. */
void emit_agent_call(struct x86_code *code, uint64_t function, enum x86_register object);
/* Copies part of a template. References within the template stay, and others are adjusted. */
void emit_template_part(struct x86_code *code, const struct objects_template *source, uint32_t from,
                        uint32_t to);
/* Pads what has been written since `gap` to the size of the template's gap, and copies the rest. */
void emit_template_end(struct x86_code *code, const struct objects_template *source, size_t gap);
void emit_moved(struct x86_code *code, const struct detour *detour, size_t first, size_t end);
/* The parts of a stub before and after its hook. The first returns the stub's address. */
uint64_t emit_head(struct x86_code *code, const struct detour *detour);
void emit_tail(struct x86_code *code, const struct detour *detour);
/* A whole stub, whose hook is a call of `function`. */
uint64_t emit_call_stub(struct x86_code *code, const struct hook *hook, uint64_t function);

/* Journals what `patch` has in place of the bytes of `instruction` that are at its address. */
MUST_CHECK struct error *add_patch(struct journal *journal, enum entry_kind kind,
                                   const struct x86_instruction *instruction,
                                   const struct x86_code *patch);
/* Journals a new target for a direct call or jump. */
MUST_CHECK struct error *add_displacement(struct journal *journal,
                                          const struct x86_instruction *call, uint64_t target);
/* Journals the jump from a hook's site to its stub. */
MUST_CHECK struct error *add_jump(struct journal *journal, const struct detour *detour,
                                  uint64_t stub);
