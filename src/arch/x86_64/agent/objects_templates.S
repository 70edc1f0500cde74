/* The common case of an allocation and of a free. While one Ractor runs, memattach copies a
 * template into each stub, where it runs with no call and no stack.
 *
 * The object is in r11. A template may change the flags and the registers that stubs/hooks.c names
 * for it, except that one for allocations keeps r11. Whatever is unusual goes to C, which starts
 * afresh. */
#include "memattach/protocol/objects.h"

    .intel_syntax noprefix
    .text

#define STATE(offset) [rip + state + offset]
#define LANE(offset) [\lane + offset]
#define CONFIG(offset) [rip + config + offset]

.macro define name
    .globl \name
    .hidden \name
\name:
.endm

/* The stub goes on here: it restores registers and jumps back to Ruby. */
.macro leave_gap name, bytes
define \name\()_done
    .fill \bytes, 1, 0xcc
define \name\()_rare
.endm

/* Appends the word in `word`, at the cursor that is in `cursor`. Only the low 16 bits of the
 * published position change within a block, and they are the cursor's. */
.macro append lane, word, cursor, cursor_low
    mov [\cursor], \word
    prefetchw [\cursor + 512] /* the reader's core has had these lines */
    add \cursor, 8
    mov LANE(AT_CURSOR), \cursor
    mov \word, LANE(AT_SHARED)
    mov [\word], \cursor_low
.endm

.macro load_context thread_local
    mov rsi, CONFIG(AT_CONTEXT)
.if \thread_local
    mov rsi, fs:[rsi]
.else
    mov rsi, [rsi]
.endif
.endm

/* Jumps unless the entry at rdi has the key that is in r9, rsi and r8. */
.macro expect_key otherwise
    cmp r9, [rdi + AT_ENTRY_PC]
    jne \otherwise
    cmp rsi, [rdi + AT_ENTRY_TAG]
    jne \otherwise
    cmp r8, [rdi + AT_ENTRY_ISEQ]
    jne \otherwise
.endm

/* Records the allocation in a lane, or goes to `name`_slow. `lane` plus an offset in the
 * state's first lane is that field's address. Its rare cases are in allocation_detours. */
.macro record_allocation name, lane, thread_local, slots_vary
    mov r10, LANE(AT_CURSOR)
    cmp r10, LANE(AT_LIMIT)
    jae \name\()_slow
    load_context \thread_local
    test rsi, rsi
    jz \name\()_slow
    mov r10, [rsi + ABI_CONTEXT_FRAME]
    mov rdi, [rsi] /* CONTEXT_STACK */
    cmp rdi, LANE(AT_VM_STACK)
    jne \name\()_slow
    mov rdi, LANE(AT_BASE_ISEQ_AT)
    cmp r10, rdi
    jae \name\()_slow /* as it does in a lane that is still zeroed */
    mov rdi, [rdi]
    cmp rdi, LANE(AT_BASE_ISEQ)
    jne \name\()_slow
    /* A frame runs Ruby code if it has both. YJIT leaves an old pc in the frames of C methods. */
    mov r8, [r10 + ABI_FRAME_ISEQ]
    mov r9, [r10] /* FRAME_PC */
    test r8, r9   /* two addresses nearly always share a bit */
    lea r9, [r9 + PC_IS_INNERMOST]
    jnz \name\()_in_ruby
    test r8, r8
    jnz \name\()_has_iseq
\name\()_outer_frame:
    add r10, CONFIG(AT_FRAME_SIZE)
    cmp r10, LANE(AT_BASE_ISEQ_AT)
    jae \name\()_slow
    mov r8, [r10 + ABI_FRAME_ISEQ]
    test r8, r8
    jz \name\()_outer_frame
    mov r9, [r10]
    test r9, r9
    jz \name\()_outer_frame
\name\()_in_ruby:
    mov rsi, [r11]
    shl rsi, TAG_TYPE_SHIFT
    cmp rsi, [rip + imemo_tag]
    je \name\()_imemo
    or rsi, [r11 + ABI_OBJECT_CLASS]
\name\()_tagged:
.if \slots_vary
    mov rdi, r11
    and rdi, ~ABI_HEAP_PAGE_MASK
    mov rdi, [rdi]
    movzx edi, word ptr [rdi]
    shl rdi, TAG_SLOT_SHIFT
    or rdi, LANE(AT_PHASE) /* these need not wait for Ruby's store to the object */
    or rsi, rdi
.else
    or rsi, LANE(AT_PHASE)
.endif

    lea rdi, [r9 + rsi]
    imul rdi, [rip + hash_factor]
    bswap rdi
    and edi, LANE(AT_CACHE_MASK)
    add rdi, LANE(AT_CACHE)
    expect_key \name\()_other_place
\name\()_found:
    dec dword ptr LANE(AT_ALLOCATIONS_TO_STACK)
    js \name\()_slow

    sub rdi, LANE(AT_CACHE)
    shl rdi, ADDRESS_BITS - 5 /* from an offset in the cache to an id above the address */
    or rdi, r11
    mov r10, LANE(AT_CURSOR)
    append \lane, rdi, r10, r10w
.endm

.macro allocation_detours name
\name\()_has_iseq:
    cmp r9, PC_IS_INNERMOST
    jne \name\()_in_ruby
    jmp \name\()_outer_frame
\name\()_imemo:
    movzx edi, word ptr [r11]
    and edi, IMEMO_KIND_BITS
    or rsi, rdi
    jmp \name\()_tagged
\name\()_other_place:
    xor rdi, CACHE_ENTRY_BYTES
    expect_key \name\()_marked
    jmp \name\()_found
    /* From 3.3, many built-in methods are Ruby code, whose frames are no sites. */
\name\()_marked:
    or r8, 1
    expect_key \name\()_marked_elsewhere
    jmp \name\()_has_marks
\name\()_marked_elsewhere:
    xor rdi, CACHE_ENTRY_BYTES
    expect_key \name\()_slow
\name\()_has_marks:
    test byte ptr [rdi + AT_ENTRY_MARKS], 1 /* MARK_SKIP */
    jnz \name\()_outer_frame
    jmp \name\()_slow
.endm

.macro allocation name, thread_local, slots_vary
define \name\()_start
    record_allocation .L\name, rip+state, \thread_local, \slots_vary
    mov STATE(AT_FREE_LIMIT), r10
    leave_gap \name, 80
    allocation_detours .L\name
.L\name\()_slow:
    lea rsi, [rip + \name\()_done]
    lea r8, [rip + record_exclusive_allocation]
    {disp32} jmp call_on_own_stack
define \name\()_end
.endm

    allocation allocation_global_context, 0, 0
    allocation allocation_one_size, 1, 0
    allocation allocation_any_size, 1, 1

/* An atomic instruction is a large part of an allocation, so the first few threads each keep a
 * lane. */
#define OWNED_LANES 8
#define LANE_BYTES (1 << LANE_SHIFT)

.macro hint_index register
    mov \register, fs:0
    imul \register, [rip + hash_factor]
    shr \register, 56
.endm

.macro try_lock otherwise
    mov r11b, 1
    xchg r11b, [r10 + AT_LOCKED]
    test r11b, r11b
    jnz \otherwise
.endm

/* r10 is a `lane` as record_allocation takes it. The thread tries the lane that it had last, and
 * then each from the highest down. It is known by its thread pointer. */
define hold_lane_start
    hint_index r11
    lea r10, STATE(0)
    movzx r11d, byte ptr [r10 + r11 + AT_HINTS]
    shl r11d, LANE_SHIFT
    jz .Lsearch /* which is also the hint of a new thread */
    add r10, r11
    mov r11, fs:0
    cmp r11, [r10 + AT_OWNER]
    je .Lheld
    try_lock .Lsearch
    jmp .Lheld
.Lsearch:
    lea r10, STATE(RING_ALLOCATION_LANES * LANE_BYTES)
.Lnext_lane:
    lea r11, STATE(0)
    cmp r10, r11
    je .Lno_lane
    sub r10, LANE_BYTES
    mov r11, fs:0
    cmp r11, [r10 + AT_OWNER]
    je .Lfound
    cmp byte ptr [r10 + AT_LOCKED], 0
    jne .Lnext_lane
    try_lock .Lnext_lane
    lea r11, STATE((RING_ALLOCATION_LANES - OWNED_LANES) * LANE_BYTES)
    cmp r10, r11
    jb .Lfound
    mov r11, fs:0
    mov [r10 + AT_OWNER], r11
.Lfound:
    mov [r10 + AT_THREAD_STACK], rax /* the lane is ours, and has this word to spare for now */
    hint_index rax
    lea r11, STATE(AT_HINTS)
    add rax, r11
    lea r11, STATE(0)
    neg r11
    add r11, r10
    shr r11d, LANE_SHIFT
    mov [rax], r11b
    mov rax, [r10 + AT_THREAD_STACK]
    jmp .Lheld
.Lno_lane:
    mov r10, [r10] /* the ring */
    test r10, r10
    jz .Lreleased
    lock inc qword ptr [r10 + AT_RING_DROPPED]
    jmp .Lreleased
.Lheld:
    mov [r10 + AT_THREAD_STACK], rsp
    lea r11, STATE(0)
    sub r11, r10
    imul r11, r11, 1 - LANE_STACK_BYTES / LANE_BYTES
    lea rsp, [r10 + r11 + AT_STACK + LANE_STACK_BYTES]
    leave_gap hold_lane, 8
    mov rsp, [r10 + AT_THREAD_STACK]
    cmp qword ptr [r10 + AT_OWNER], 0
    jne .Lreleased
    mov byte ptr [r10 + AT_LOCKED], 0
.Lreleased:
    nop /* keeps the label inside the template */
define hold_lane_end

/* The functions that hold_lane calls. They change only r11 and the flags. */
.macro begin_parallel name
define \name
    .irp register, rax, rsi, rdi, r8, r9, r10
    push \register
    .endr
    mov rax, r10
.endm

.macro end_parallel name
.L\name\()_return:
    .irp register, r10, r9, r8, rdi, rsi, rax
    pop \register
    .endr
    ret
.L\name\()_slow:
    mov rdi, r11
    lea rsi, [rax + AT_CURSOR]
    lea rax, [rip + record_parallel_allocation]
    call call_keeping_registers
    jmp .L\name\()_return
.endm

.macro parallel_allocation name, slots_vary
    begin_parallel \name
    mov edi, r11d
    shr edi, 16 - 6 /* last_free_near(), where each region has a cache line */
    and edi, (STATE_REGIONS - 1) << 6
    lea r9, STATE(AT_REGIONS)
    mov rdi, [r9 + rdi]
    cmp rdi, [rax + AT_SYNCED]
    ja .L\name\()_slow
    record_allocation .L\name, rax, 1, \slots_vary
    end_parallel \name
    allocation_detours .L\name
.endm

    parallel_allocation parallel_allocation_one_size, 0
    parallel_allocation parallel_allocation_any_size, 1

    begin_parallel parallel_sampled_allocation
    dec dword ptr [rax + AT_ALLOCATIONS_TO_SKIP]
    js .Lparallel_sampled_allocation_slow
    end_parallel parallel_sampled_allocation

/* For the objects that the stub's countdown picks. */
define sampled_allocation_start
    lea rsi, [rip + sampled_allocation_done]
    lea r8, [rip + record_sampled_allocation]
    {disp32} jmp call_on_own_stack
    leave_gap sampled_allocation, 80
define sampled_allocation_end

/* For a heap page. The VM's lock makes refills exclusive even among Ractors. */
define refill_start
    lea rsi, [rip + refill_done]
    lea r8, [rip + record_refill]
    {disp32} jmp call_on_own_stack
    leave_gap refill, 128
define refill_end

/* An allocation lowers the limit for frees, so that C sees the first of each run, and with it any
 * new GC. */
define free_start
    mov r10, STATE(AT_CURSOR)
    cmp r10, STATE(AT_FREE_LIMIT)
    jae 1f
    cmp byte ptr [r11], ABI_TYPE_MOVED /* which has no other flag in that byte */
    je 1f
    or r11, RING_FREED
    append rip+state, r11, r10, r10w
    leave_gap free, 48
1:  lea r10, [rip + free_done]
    {disp32} jmp call_record_free
define free_end

/* ring_followed(), where a state that is still or again zeroed gives a low address. */
define sampled_free_start
    cmp byte ptr [r11], ABI_TYPE_MOVED /* any move may overwrite a followed object */
    je 1f
    mov r10d, r11d
    shr r10d, 4
    and r10d, RING_FOLLOWED_BYTES - 2
    add r10, STATE(AT_FOLLOWED)
    cmp r10, RING_FOLLOWED_BYTES
    jb sampled_free_done
    cmp word ptr [r10], 0
    jne 1f
    leave_gap sampled_free, 48
1:  lea r10, [rip + sampled_free_done]
    {disp32} jmp call_record_free
define sampled_free_end

/* Calls the function in r8 with r11, on the state's stack, and goes on at rsi. */
define call_on_own_stack
    mov STATE(AT_SAVED_STACK_POINTER), rsp
    lea rsp, STATE(AT_STACK + STATE_STACK_BYTES)
    xchg rax, r8
    mov rdi, r11
    call call_keeping_registers
    mov rax, r8
    mov rsp, STATE(AT_SAVED_STACK_POINTER)
    jmp rsi

/* Calls record_free with r11, and goes on at r10. The sweeper has called deeper than this. */
define call_record_free
    lea rsp, [rsp - 128]
    push rax
    xchg rdi, r11
    lea rax, [rip + record_free]
    call call_keeping_registers
    mov rdi, r11
    pop rax
    lea rsp, [rsp + 128]
    jmp r10

    .section .head.constants, "a"
    .balign 16 /* every allocation loads both, so neither may straddle a cache line */
hash_factor:
    .quad HASH_FACTOR
imemo_tag:
    .quad ABI_TYPE_IMEMO << TAG_TYPE_SHIFT

    .section .note.GNU-stack, "", @progbits
