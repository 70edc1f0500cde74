/* The wrappers, as imports/imports.h describes them: the true function is in r11. */
#include "memattach/agent/native.h"

    .intel_syntax noprefix
    .text

.macro pass_if_off
    cmp qword ptr [rip + gate], 0
    je pass
.endm

.macro save_arguments
    .irp name, rdi, rsi, rdx, r11
    push \name
    .endr
.endm

.macro restore_arguments
    .irp name, r11, rdx, rsi, rdi
    pop \name
    .endr
.endm

/* The busy mark tells a detach that this thread will come back here. */
.macro call_marked function:vararg
    push qword ptr [rip + config]
    call \function
.endm

.macro unmark
    mov qword ptr [rsp], 0
    add rsp, 8
.endm

.macro allocating name, shape, hook=native_allocate
    .balign 16
wrap_\name:
    pass_if_off
    mov rcx, r11
    mov r8d, \shape
    mov r9, rsp
    call_marked \hook
    unmark
    ret
.endm

    allocating malloc, SHAPE_MALLOC, native_malloc
    allocating calloc, SHAPE_CALLOC
    allocating realloc, SHAPE_REALLOC
    allocating memalign, SHAPE_MEMALIGN
    allocating posix_memalign, SHAPE_POSIX_MEMALIGN

    .balign 16
wrap_free:
    test rdi, rdi
    jz pass
    save_arguments
    push rax /* aligns the stack */
    call native_free
    pop rax
    restore_arguments
pass:
    jmp r11

/* For an allocator whose `new` does not call its malloc. No exception could pass through a wrapper,
 * so this calls malloc instead, and goes on to `new` only if that fails. */
.macro instead_of_new name, function
    call_marked qword ptr [rip + native_config + \function]
\name\()_return:
    unmark
    restore_arguments
    test rax, rax
    jz pass
    ret
.endm

wrap_new:
    pass_if_off
    save_arguments
    instead_of_new new, AT_NATIVE_MALLOC

wrap_aligned_new:
    pass_if_off
    save_arguments
    xchg rdi, rsi
    instead_of_new aligned_new, AT_NATIVE_MEMALIGN

    .section .tail, "a"
    .balign 8
    .globl native_config
    .hidden native_config
native_config:
    .zero NATIVE_CONFIG_BYTES
    /* struct native_tail, in the order of the shapes */
    .irp name, malloc, calloc, realloc, memalign, posix_memalign, free, new, aligned_new
    .long wrap_\name
    .endr
    .long new_return, aligned_new_return

    .section .note.GNU-stack, "", @progbits
