#include "memattach/protocol/trace.h"

    .intel_syntax noprefix

#define CONFIG(offset) [rip + trace_config + offset]

    .section .head.calls, "ax"
    .balign 64
    .globl trace_config
    .hidden trace_config
trace_config:
    .zero TRACE_CONFIG_BYTES
    /* struct trace_entries */
    .irp name, count_allocation, request_allocation
    .long \name\()_start, \name\()_done, \name\()_rare, \name\()_end
    .endr
    .long count_parallel_allocation, look_at_gc
    .long note_call, wrap_call, call_returned, note_free, note_malloc

    .text

/* Two templates, as in objects_templates.S. */
count_allocation_start:
    mov r10, [rip + state]
    test r10, r10
    jz count_allocation_done
    mov r10, CONFIG(AT_TRACE_SHARED)
    movzx edi, byte ptr [r11]
    and edi, 0x1f /* TYPE_MASK */
    inc qword ptr [r10 + rdi * 8]
count_allocation_done:
    .fill 80, 1, 0xcc
count_allocation_rare:
count_allocation_end:

request_allocation_start:
    lea rsi, [rip + request_allocation_done]
    lea r8, [rip + count_exclusive_object]
    {disp32} jmp call_on_own_stack
request_allocation_done:
    .fill 80, 1, 0xcc
request_allocation_rare:
request_allocation_end:

/* For hold_lane in objects_templates.S. */
count_parallel_allocation:
    .irp name, rax, rsi, rdi
    push \name
    .endr
    mov rdi, r11
    lea rsi, [r10 + AT_CURSOR]
    lea rax, [rip + count_parallel_object]
    call call_keeping_registers
    .irp name, rdi, rsi, rax
    pop \name
    .endr
    ret

/* Leaves the arguments as an array at rsp. No traced function takes any other register. */
.macro save_arguments
    .irp name, r11, r9, r8, rcx, rdx, rsi, rdi
    push \name
    .endr
.endm

.macro restore_arguments
    .irp name, rdi, rsi, rdx, rcx, r8, r9, r11
    pop \name
    .endr
.endm

/* Jumps if the caller is calloc, which has been counted. */
.macro if_nested label
    mov rax, [rsp]
    sub rax, CONFIG(AT_TRACE_CALLOC_START)
    cmp rax, CONFIG(AT_TRACE_CALLOC_BYTES)
    jb \label
.endm

note_call:
    if_nested 1f
    save_arguments
    mov edi, r10d
    mov rsi, rsp
    call on_call
    restore_arguments
1:  jmp r11

/* thread_place() and on_call(), for the two functions that are called most by far. */
.macro note_quickly name, has_size
    .balign 64
\name:
    cmp qword ptr [rip + state], 0
    je 1f
    mov rax, fs:0
    movabs rcx, HASH_FACTOR
    imul rcx, rax
    shr rcx, THREAD_HASH_SHIFT
    and ecx, TRACE_THREADS - 1
    mov r8, CONFIG(AT_TRACE_SHARED)
    cmp rax, [r8 + rcx * 8 + AT_SHARED_THREADS]
    jne note_call
    imul ecx, ecx, COUNTS_BYTES
    add r8, rcx
.if \has_size
    if_nested 1f
    mov rax, rdi
    shr rax, LARGEST_SIZE_BITS
    jnz note_call
    add [r8 + r9 + AT_METER_BYTES], rdi
.endif
    inc qword ptr [r8 + r9]
1:  jmp r11
.endm

    note_quickly note_free, 0
    note_quickly note_malloc, 1

/* The callee returns into the function whose frame this is, and from there to call_returned. So an
 * unwinder finds its way through, and a detach has only that return address to change. */
wrap_call:
    save_arguments
    lea rdx, [rsp + 56]
    mov rsi, CONFIG(AT_TRACE_FRAME_BYTES)
    .irp offset, 0, 8, 16
    mov rax, [rdx + rsi + 8 + \offset]
    mov [rdx + \offset], rax
    .endr
    mov rax, CONFIG(AT_TRACE_COOKIE)
    mov [rdx + AT_WRAPPER_COOKIE], rax
    mov edi, r10d
    mov rsi, rsp
    call on_wrapped_call
    restore_arguments
    push CONFIG(AT_TRACE_RETURN_ADDRESS)
    jmp r11

call_returned:
    mov qword ptr [rsp + 8 + AT_WRAPPER_COOKIE], 0
    mov [rsp], rax
    lea rdi, [rsp + 8]
    mov rsi, rax
    call on_return
    pop rax
    jmp CONFIG(AT_TRACE_EPILOGUE)

    .section .note.GNU-stack, "", @progbits
