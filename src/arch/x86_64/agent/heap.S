#include "memattach/protocol/heap.h"

    .section .head, "ax"
    .org HEAP_ENTRY_START
    and $-16, %rsp
    cld
    call walk_heap

    .org HEAP_ENTRY_RECOVER
    and $-16, %rsp
    cld
    call give_up_step

    .section .note.GNU-stack, "", @progbits
