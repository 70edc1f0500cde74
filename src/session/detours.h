/* What the stubs of all agents have in common. */
#pragma once

#include "memattach/inject/injection.h"
#include "memattach/ruby/sites.h"
#include "memattach/x86/emit.h"

/* Stubs go after the agent's image. */
struct x86_code stubs_begin(const struct injection *injection);
MUST_CHECK struct error *stubs_end(struct injection *injection, const struct x86_code *code);

/* A stub that calls `function` with the hook's object, on the thread's own stack. */
uint64_t emit_call_stub(struct x86_code *code, const struct hook *hook, uint64_t function);

/* Journals the jump from a hook's site to its stub. */
MUST_CHECK struct error *add_jump(struct journal *journal, const struct hook *hook, uint64_t stub);
