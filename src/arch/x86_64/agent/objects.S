#include "memattach/protocol/objects.h"

    .section .head, "ax"
    .globl config
    .hidden config
config:
    .zero OBJECTS_CONFIG_BYTES
    /* struct objects_entries */
    .irp name, allocation_global_context, allocation_one_size, allocation_any_size, \
        sampled_allocation, refill, free, sampled_free, hold_lane
    .long \name\()_start, \name\()_done, \name\()_rare, \name\()_end
    .endr
    .long parallel_allocation_one_size, parallel_allocation_any_size, parallel_sampled_allocation
    .long parallel_free, undone_move, thread_start, thread_end, transient_allocation

/* Calls the C function in rax with rdi, and keeps every general register. The busy mark tells a
 * detach that this thread will come back here. It is never in a register and is erased afterwards,
 * so no stale copy lies on a stack. */
    .text
    .globl call_keeping_registers
    .hidden call_keeping_registers
call_keeping_registers:
    .irp name, rbp, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\name
    .endr
    pushq config(%rip)
    mov %rsp, %rbp
    and $-16, %rsp
    call *%rax
    movq $0, (%rbp)
    lea 8(%rbp), %rsp
    .irp name, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
    pop %\name
    .endr
    ret

    .section .note.GNU-stack, "", @progbits
