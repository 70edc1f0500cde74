#include "memattach/protocol/classic.h"

    .section .head, "ax"
    .globl config
    .hidden config
config:
    .zero CLASSIC_CONFIG_BYTES
    /* struct classic_entries */
    .long on_allocation, on_free, on_deferred_frees, on_gc, on_last_allocation

    .section .note.GNU-stack, "", @progbits
