/* The wrappers, as arch/library.h describes them: the true function is in r11. Each only looks, and
 * then jumps to that function, so no exception ever passes through it. */
#include "memattach/protocol/appends.h"

    .intel_syntax noprefix
    .text

.macro look function
    .irp name, rdi, rsi, rdx, rcx, r8, r9, r11, rax
    push \name
    .endr
    mov rdx, rsp
    push qword ptr [rip + config] /* the busy mark */
    call \function
    mov qword ptr [rsp], 0
    add rsp, 8
    .irp name, rax, r11, r9, r8, rcx, rdx, rsi, rdi
    pop \name
    .endr
.endm

/* For any function whose first argument is the object that grows. */
    .balign 32
wrap_append:
    cmp qword ptr [rip + state], 0
    je 1f
    imul r10d, edi, APPEND_HASH_FACTOR
    shr r10d, APPEND_HASH_SHIFT
    shl r10d, 3
    add r10, [rip + appends_config]
    cmp [r10], rdi
    je 2f
1:  jmp r11
2:  look appends_note_object
    jmp r11

wrap_mmap:
    cmp qword ptr [rip + state], 0
    je 1f
    mov r10, [rsp]
    look note_mapping
1:  jmp r11

/* Puts the caller's address in place of the first argument. */
note_mapping:
    mov rdi, r10
    jmp appends_note_mapping

    .section .head.appends, "a"
    .balign 8
    .globl appends_config
    .hidden appends_config
appends_config:
    .zero 40
    /* struct appends_head */
    .long wrap_append, wrap_mmap

    .section .note.GNU-stack, "", @progbits
