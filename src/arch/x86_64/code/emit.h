/* Writes the few instructions that depend on addresses or registers known only at run time. */
#pragma once

#include "decode.h"

/* Bytes that will run at `address`. An overflow, or a target out of reach, sets `failed`. */
struct x86_code {
    uint8_t *bytes;
    size_t size, capacity;
    uint64_t address;
    bool failed;
};

/* Where the next instruction will be. */
uint64_t x86_here(const struct x86_code *code);

void x86_emit_bytes(struct x86_code *code, const void *bytes, size_t size);
/* Pads with int3. */
void x86_emit_alignment(struct x86_code *code, size_t unit);
/* The displacement to `target`, as the last field of an instruction. */
void x86_emit_displacement(struct x86_code *code, uint64_t target);
void x86_emit_jump(struct x86_code *code, uint64_t target);
void x86_emit_call(struct x86_code *code, uint64_t target);
void x86_emit_branch(struct x86_code *code, enum x86_condition condition, uint64_t target);
void x86_emit_return(struct x86_code *code);
/* Does what `instruction`, which must be movable, does at its own address. */
void x86_emit_moved(struct x86_code *code, const struct x86_instruction *instruction);

/* Whether a displacement that ends at `from` can lead to `target`. */
bool x86_reaches(uint64_t from, uint64_t target);
void x86_emit_constant(struct x86_code *code, enum x86_register to, uint64_t value);

/* These reach any address. */
void x86_emit_jump_far(struct x86_code *code, uint64_t target);
void x86_emit_load_far(struct x86_code *code, enum x86_register to, uint64_t address);
void x86_emit_moved_far(struct x86_code *code, const struct x86_instruction *instruction);
void x86_emit_jump_to_register(struct x86_code *code, enum x86_register name);
/* To where the word at `address` points. */
void x86_emit_jump_through(struct x86_code *code, uint64_t address);

/* These leave the flags alone. */
void x86_emit_push(struct x86_code *code, enum x86_register name);
void x86_emit_pop(struct x86_code *code, enum x86_register name);
void x86_emit_copy(struct x86_code *code, enum x86_register to, enum x86_register from);
void x86_emit_stack_step(struct x86_code *code, int32_t bytes);
void x86_emit_push_word_at(struct x86_code *code, uint64_t address);
void x86_emit_clear_stack_top(struct x86_code *code);
void x86_emit_store(struct x86_code *code, uint64_t address, enum x86_register from);
void x86_emit_load(struct x86_code *code, enum x86_register to, uint64_t address);
void x86_emit_load_address(struct x86_code *code, enum x86_register to, uint64_t address);

/* These set the flags: by the 8 bytes at `address`, and by the 4 bytes there, less one. */
void x86_emit_test_word_at(struct x86_code *code, uint64_t address);
void x86_emit_count_down(struct x86_code *code, uint64_t address);

/* Keep the arithmetic flags in two words of stack, at a fraction of the cost of pushf and popf. */
void x86_emit_save_flags(struct x86_code *code);
void x86_emit_restore_flags(struct x86_code *code);
/* The same in a register. */
void x86_emit_save_flags_in(struct x86_code *code, enum x86_register name);
void x86_emit_restore_flags_from(struct x86_code *code, enum x86_register name);

/* The same-sized instruction that always, or never, takes `branch`. It differs from that in either
 * the opcode or the displacement: if there is a choice, in the one that is on a single page. */
void x86_emit_decided(struct x86_code *code, const struct x86_instruction *branch, bool taken);
