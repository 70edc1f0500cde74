/* The common case of a birth and of a free while one Ractor runs. The profiler copies a template
 * into each stub, where it runs with no call and no stack.
 *
 * The object is in r11. A template may change the flags and the registers that agent/objects.h
 * names for it. Whatever is unusual goes to C, which starts afresh. */
#include "memattach/agent/objects.h"

    .intel_syntax noprefix
    .text

#define GATE(offset) [rip + gate + offset]
#define CONFIG(offset) [rip + config + offset]

.macro define name
    .globl \name
    .hidden \name
\name:
.endm

/* The stub goes on here: it restores registers and jumps back to Ruby. */
.macro leave_room name, bytes
define \name\()_done
    .fill \bytes, 1, 0xcc
define \name\()_rare
.endm

/* Appends the word in `word`, at the cursor that is in `cursor`. Only the low 16 bits of the
 * published position change within a block, and they are the cursor's. */
.macro append word, cursor, cursor_low
    mov [\cursor], \word
    prefetchw [\cursor + 512] /* the reader's core has had these lines */
    add \cursor, 8
    mov GATE(AT_CURSOR), \cursor
    mov \word, GATE(AT_SHARED)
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

/* The same steps as try_birth() in hooks.c, which serves parallel Ractors. */
.macro birth name, thread_local, slots_vary
define \name\()_start
    mov r10, GATE(AT_CURSOR)
    cmp r10, GATE(AT_LIMIT)
    jae .Lslow\@
    load_context \thread_local
    test rsi, rsi
    jz .Lslow\@
    mov r10, [rsi + 16] /* CONTEXT_FRAME */
    test r10, r10
    jz .Lslow\@
    /* A frame runs Ruby code if it has both. YJIT leaves an old pc in the frames of C methods. */
    mov r8, [r10 + 16] /* FRAME_ISEQ */
    test r8, r8
    jz .Lskip_frame\@
    mov r9, [r10] /* FRAME_PC */
    xor r9, PC_IS_INNERMOST
    cmp r9, PC_IS_INNERMOST
    jne .Lin_ruby\@
.Lskip_frame\@:
    mov rdi, [rsi + 8] /* CONTEXT_STACK_WORDS */
    shl rdi, 3
    add rdi, [rsi] /* CONTEXT_STACK */
.Louter_frame\@:
    add r10, CONFIG(AT_FRAME_SIZE)
    cmp r10, rdi
    jae .Lslow\@
    mov r8, [r10 + 16]
    test r8, r8
    jz .Louter_frame\@
    mov r9, [r10]
    test r9, r9
    jz .Louter_frame\@
.Lin_ruby\@:
    mov rsi, [r11]
    shl rsi, TAG_TYPE_SHIFT
    cmp rsi, [rip + imemo_tag]
    je .Limemo\@
    or rsi, [r11 + 8] /* OBJECT_CLASS */
.Ltagged\@:
.if \slots_vary
    mov rdi, r11
    and rdi, ~0xffff /* HEAP_PAGE_MASK */
    mov rdi, [rdi]
    movzx edi, word ptr [rdi]
    shl rdi, TAG_SLOT_SHIFT
    or rsi, rdi
.endif

    lea rdi, [r9 + rsi]
    imul rdi, [rip + hash_factor]
    bswap rdi
    and edi, GATE(AT_CACHE_MASK)
    add rdi, GATE(AT_CACHE)
    expect_key .Lother_place\@
.Lfound\@:
    dec dword ptr GATE(AT_BIRTHS_TO_STACK)
    js .Lslow\@

    sub rdi, GATE(AT_CACHE)
    shl rdi, 47 - 5 /* RING_ADDRESS_BITS, from a place in bytes */
    or r11, rdi
    mov r10, GATE(AT_CURSOR)
    append r11, r10, r10w
    mov GATE(AT_FREE_LIMIT), r10
    leave_room \name, 80
.Limemo\@:
    movzx edi, word ptr [r11]
    and edi, IMEMO_KIND_BITS
    or rsi, rdi
    jmp .Ltagged\@
.Lother_place\@:
    xor rdi, CACHE_ENTRY_BYTES
    expect_key .Lmarked\@
    jmp .Lfound\@
    /* From 3.3, many built-in methods are Ruby code, whose frames are no sites. */
.Lmarked\@:
    or r8, 1
    expect_key .Lmarked_elsewhere\@
    jmp .Lhas_marks\@
.Lmarked_elsewhere\@:
    xor rdi, CACHE_ENTRY_BYTES
    expect_key .Lslow\@
.Lhas_marks\@:
    test byte ptr [rdi + AT_ENTRY_MARKS], 1 /* MARK_PASS */
    jz .Lslow\@
    load_context \thread_local
    jmp .Lskip_frame\@
.Lslow\@:
    lea rsi, [rip + \name\()_done]
    lea r8, [rip + record_exclusive_birth]
    {disp32} jmp call_on_own_stack
define \name\()_end
.endm

    birth birth_2_5, 0, 0
    birth birth_3_0, 1, 0
    birth birth_3_2, 1, 1

/* For the objects that the stub's countdown picks. */
define sampled_birth_start
    lea rsi, [rip + sampled_birth_done]
    lea r8, [rip + record_sampled_birth]
    {disp32} jmp call_on_own_stack
    leave_room sampled_birth, 80
define sampled_birth_end

/* A birth lowers the limit for frees, so that C sees the first of each run, and with it any new GC. */
define free_start
    mov r10, GATE(AT_CURSOR)
    cmp r10, GATE(AT_FREE_LIMIT)
    jae 1f
    cmp byte ptr [r11], 0x1e /* TYPE_MOVED, which has no other flag in that byte */
    je 1f
    or r11, RING_FREED
    append r11, r10, r10w
    leave_room free, 48
1:  lea r10, [rip + free_done]
    {disp32} jmp call_record_free
define free_end

/* ring_followed(), where a gate that is still or again zeroed gives a low address. */
define sampled_free_start
    cmp byte ptr [r11], 0x1e /* TYPE_MOVED: any move may overwrite a followed object */
    je 1f
    mov r10d, r11d
    shr r10d, 4
    and r10d, RING_FOLLOWED_BYTES - 2
    add r10, GATE(AT_FOLLOWED)
    cmp r10, RING_FOLLOWED_BYTES
    jb sampled_free_done
    cmp word ptr [r10], 0
    jne 1f
    leave_room sampled_free, 48
1:  lea r10, [rip + sampled_free_done]
    {disp32} jmp call_record_free
define sampled_free_end

/* Calls the function in r8 with r11, on the gate's stack, and goes on at rsi. */
define call_on_own_stack
    mov GATE(AT_SAVED_STACK_POINTER), rsp
    lea rsp, GATE(AT_STACK + GATE_STACK_BYTES)
    xchg rax, r8
    mov rdi, r11
    call call_keeping_registers
    mov rax, r8
    mov rsp, GATE(AT_SAVED_STACK_POINTER)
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
hash_factor:
    .quad HASH_FACTOR
imemo_tag:
    .quad 0x1a << TAG_TYPE_SHIFT /* TYPE_IMEMO */

    .section .note.GNU-stack, "", @progbits
